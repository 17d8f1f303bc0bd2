"""The whole of `learn`: plan the searches, collect pictures, steer by what came, commit a new model, and report."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from c2c_hf.config import LearnOptions, Settings
from c2c_hf.core import advice
from c2c_hf.core.classlist import CATCH_ALLS, OTHER, ClassSpec, check_classes, class_key
from c2c_hf.core.messages import C2CError, Progress, listed
from c2c_hf.pipeline import Pipeline
from c2c_hf.project.collecting import Collector, Task
from c2c_hf.project.folder import Folder
from c2c_hf.project.local_files import follow_files
from c2c_hf.project.own_head import load_head
from c2c_hf.project.own_pictures import OwnPictures, searches_only_own_folders
from c2c_hf.project.refetching import fetch_again
from c2c_hf.project.refit import find_lost_pictures, refitting
from c2c_hf.project.results import report
from c2c_hf.project.steering import grow, name_kinds, replace_earlier_searches, search_again
from c2c_hf.project.store import Category, State, Store
from c2c_hf.project.yes_no import collect_other
from c2c_hf.readers.class_lists import read_classes
from c2c_hf.report.records import Report, SearchRecord
from c2c_hf.search.queries import names_a_style, parse_filters

# With no names, one of these options sends every class's searches out again. Otherwise nothing is searched.
_SEARCH_OPTIONS = {"suffix", "engine", "per_class", "top_k", "licence", "since", "until"}
_FEW = 10  # Under the automatic count, a class gets a warning if its search ends with fewer pictures.


def learn(folder: Folder, options: LearnOptions, progress: Progress) -> Report:
    specs = _class_specs(options)
    with ExitStack() as stack:
        # 1. Plan, and refuse bad input. A new project is created only after that, so a refusal leaves no folder.
        store = stack.enter_context(folder.writing()) if folder.format() else None
        state = store.state if store else State()
        own, before = OwnPictures(folder, state, store), state.settings
        load_head(folder, vars(options).get("head", before.head), just_named="head" in vars(options))
        other = _add_classes(state, specs, options, own)
        tasks = _plan(state, specs, options, own, before)
        settings = state.settings
        pipeline = stack.enter_context(Pipeline(settings, folder.store, progress, options))
        pipeline.check(settings.tuning, (query for task in tasks for query in task.queries(settings.licence)))
        store = store or _create(stack, folder, state)

        # 2. Catch up with the files on this machine.
        warnings = find_lost_pictures(folder, store, pipeline) + fetch_again(store, pipeline, thorough=not tasks)
        if follow_files(folder, store, pipeline.pictures, warnings):
            tasks = _every_search(state)  # A file may have moved to another class.

        # 3. Search, download and embed what each search lacks. The hits are staged, so a kill changes no class.
        collector, step = Collector(folder, store, pipeline, own.urls), len(state.steps) + 1
        with_own = own.class_ids
        collector.start(tasks)
        if "engine" in vars(options) and tasks and all(task.lacking(settings) == 0 for task in tasks):
            warnings.append(
                f"These classes have their pictures, so nothing was searched; {advice.MORE_PICTURES} for more."
            )
        gainers = collector.collect(tasks)

        # 4. Look at what came, and steer. No model is fitted for that.
        if gainers:
            replace_earlier_searches(collector, [task for task in gainers if task.search["step"] == step])
            strangers = name_kinds(collector, gainers)
            search_again(collector, [task for task in gainers if task.category.id not in with_own], strangers)
            collector.collect([task for task in gainers if task.steered])
        while settings.automatic and (gainers := [task for task in gainers if task.lacking(settings) == 0]):
            gainers = collector.collect(grow(collector, gainers))
        if other and other.id not in with_own and tasks and (tasks[0].have or with_own):
            tasks = [*tasks, collect_other(collector, tasks[0], other)]
        if settings.automatic:
            _end_exhausted(tasks, settings, pipeline)
        warnings += collector.warnings

        # 5. A new class or step that brought no picture is not saved, unless it says what kind of thing the class is.
        new = [task for task in tasks if task.search["step"] == step]
        new = [task for task in new if task.category.id not in with_own or len(task.category.searches) > 1]
        empty = [task for task in new if not (task.gained or _only_names_the_kind(task, pipeline))]
        for task in empty:
            task.category.searches.remove(task.search)
        failures = [*_failures(empty, pipeline), *collector.failures]
        warnings += _search_warnings([task for task in tasks if task not in empty], settings, pipeline, options)
        barren = {task.category.id for task in new if not task.have and task.category.searches == [task.search]}
        if len(({each.id for each in state.classes if each.searches} - barren) | with_own) < 2:
            raise C2CError(" ".join([*failures, "That leaves fewer than two classes, so no model was made."]))
        if empty and len(empty) == len(tasks):
            store.discard_changes()
            return report(folder, store, warnings, failures)

        # 6. Commit the hits, the classes and the settings in one transaction, together with the new model.
        with refitting(folder, store, pipeline) as notes:
            store.take_staged(except_for={(task.category.id, step) for task in empty})
            own.save(store, pipeline.pictures)  # It also removes the classes with neither a search nor a picture.
            state.close_step()
        return report(folder, store, own.warnings + warnings + notes, failures)


def _class_specs(options: LearnOptions) -> list[ClassSpec]:
    names = [options.names] if isinstance(options.names, str) else options.names
    typed = [name if isinstance(name, ClassSpec) else ClassSpec(str(name)) for name in names]
    return check_classes([*(read_classes(options.classes) if options.classes else ()), *typed])


def _add_classes(state: State, specs: Sequence[ClassSpec], options: LearnOptions, own: OwnPictures) -> Category | None:
    """Apply the options to `state`, and add the classes that were typed or that the user's own pictures bring.

    A name that stands alone also gets the class "other", which is returned.
    """
    named = [source for source in options.labelled if isinstance(source, str) and source]
    in_memory = [source for source in options.labelled if not isinstance(source, str)]
    if not (specs or state.classes or named or in_memory):
        raise C2CError(f"No class names were given; {advice.NAME_CLASSES}.")
    state.settings = state.settings.updated(options)
    for source in named:
        if not Path(source).exists():
            raise C2CError(f"{source} does not exist; your own pictures must be in a folder of class folders.")
    check_classes([*(ClassSpec(category.name) for category in state.classes), *specs])
    known = state.by_key()
    for spec in specs:
        if class_key(spec.name) not in known:
            state.add(spec.name)
    other = None
    if specs and len(state.classes) == 1 and class_key(specs[0].name) != OTHER:
        other, state.settings = state.add(OTHER), state.settings.updated(Settings(catch_all=OTHER))
    own.follow(named, whole=not specs)
    for source in in_memory:
        own.hand_over(source, whole=not specs)
    for name in filter(None, vars(options).get("catch_all", ())):
        if class_key(name) not in {*state.by_key(), *CATCH_ALLS}:
            raise C2CError(f"The catch-all {name!r} is not a class; name it among the classes too.")
    return other


def _plan(
    state: State, specs: Sequence[ClassSpec], options: LearnOptions, own: OwnPictures, before: Settings
) -> list[Task]:
    """Add the new searches to `state` as its next step. A class that was never typed gets none."""
    given, settings, known = vars(options).keys(), state.settings, state.by_key()
    if "suffix" in given and not any(map(names_a_style, settings.suffix)):
        for category in [known[class_key(spec.name)] for spec in specs] or state.classes:
            if not category.searches:
                category.kind = next(iter(settings.suffix), "")
    if not specs and given & _SEARCH_OPTIONS:
        specs = [ClassSpec(category.name) for category in state.classes if category.searches]
    if searches_only_own_folders(state):
        with_own = own.class_ids
        specs = [spec for spec in specs if known[class_key(spec.name)].id not in with_own]

    since, until = (day.isoformat() if day else None for day in parse_filters(options.since, options.until, None)[:2])
    tasks = []
    if any(getattr(settings, name) != getattr(before, name) for name in ("engine", "per_class", "top_k", "licence")):
        # Other settings may find more.
        for search in (search for category in state.classes for search in category.live_searches):
            search.pop("ended", None)
    for spec in specs:
        category = known[class_key(spec.name)]
        if category.searches and not ("suffix" in given or spec.suffixes or spec.queries or since or until):
            # Its own searches are topped up: the project's suffix may since have changed, for classes of another kind.
            tasks += [Task(category, search) for search in category.live_searches]
            continue
        last = category.live_searches[-1] if category.live_searches else None
        # A catch-all's queries name things of several kinds, so the project's suffix does not fit them.
        keeps = last and ("suffix" not in given or (last["queries"] and settings.is_catch_all(spec.name)))
        suffixes = list(spec.suffixes or (last["suffixes"] if last and keeps else settings.suffix))
        queries = last["queries"] if last else []
        if last and suffixes != last["suffixes"] and not all(map(names_a_style, suffixes)):
            queries = last.get("typed", queries)  # A typed kind wins over the words that steering chose.
        search = SearchRecord(
            step=len(state.steps) + 1,
            suffixes=suffixes,
            queries=list(spec.queries or queries),
            since=since,
            until=until,
        )
        search = next((each for each in category.live_searches if _asks_the_same(each, search)), search)
        if search not in category.searches:
            category.searches.append(search)
        tasks.append(Task(category, search))
    if len(state.classes) < 2:
        raise C2CError(
            f"A classifier needs two classes or more, and {state.classes[0].name!r} is the only one; "
            "also name something that it should be told apart from."
        )
    return tasks if settings.licence == before.licence else _every_search(state)  # Any class may lose pictures to it.


def _asks_the_same(earlier: SearchRecord, new: SearchRecord) -> bool:
    """An earlier search also answers to the queries that it had before it was steered."""
    return _terms(new) in (_terms(earlier), _terms(earlier | {"queries": earlier.get("typed", earlier["queries"])}))


def _terms(search: SearchRecord) -> tuple[object, ...]:
    suffixes, queries = (set(map(class_key, words)) for words in (search["suffixes"], search["queries"]))
    return suffixes, queries, search["since"], search["until"]


def _every_search(state: State) -> list[Task]:
    return [Task(category, search) for category in state.classes for search in category.live_searches]


def _create(stack: ExitStack, folder: Folder, state: State) -> Store:
    store = stack.enter_context(folder.writing())
    if store.state.classes:
        raise C2CError(f"Another run has just made a project in {folder.root}; run the same command again.")
    store.state = state
    return store


def _end_exhausted(tasks: Sequence[Task], settings: Settings, pipeline: Pipeline) -> None:
    """Nobody asked for a number, so the next run need not ask the web again for what it did not have."""
    for task in tasks:
        ran_out = task.lacking(settings) and task.gained and not (task.local or task.worth_retrying)
        if ran_out and not pipeline.searcher.may_have_more(task.queries()):
            task.search["ended"] = "exhausted"


def _only_names_the_kind(task: Task, pipeline: Pipeline) -> bool:
    """Whether the search has a known class's first suffix, which counts even if it finds nothing new."""
    category = task.category
    before = Category(category.id, category.name, [search for search in category.searches if search is not task.search])
    return bool(before.searches) and before.typed_suffix != category.typed_suffix and not pipeline.searcher.failed


def _failures(empty: Sequence[Task], pipeline: Pipeline) -> list[str]:
    """One line, which names the likeliest cause."""
    if not empty:
        return []
    if reasons := sum((task.failures for task in empty), Counter[str]()).most_common(3):
        cause = "The links gave none: " + "; ".join(f"{reason} ({count})" for reason, count in reasons) + "."
    elif pipeline.searcher.failed:
        cause = " ".join(pipeline.searcher.failures)
    else:
        cause = f"The search found nothing: check the spelling, or {advice.OTHER_WORDS}."
    lines = []
    if new := [task.category.name for task in empty if not task.category.searches]:
        lines.append(f"No pictures for {listed(new, 20)}, which {'was' if len(new) == 1 else 'were'} not saved.")
    if known := [task.category.name for task in empty if task.category.searches]:
        lines.append(f"No new pictures for {listed(known, 20)}; the earlier ones stay.")
    return [" ".join([*lines, cause])]


def _search_warnings(tasks: Sequence[Task], settings: Settings, pipeline: Pipeline, options: LearnOptions) -> list[str]:
    wanted, top_k, automatic = settings.wanted, settings.top_k, settings.automatic
    warnings = pipeline.searcher.warnings if "searcher" in vars(pipeline) else []
    if wanted and top_k and top_k > wanted and "top_k" in vars(options) and "per_class" not in vars(options):
        warnings.append(f"The project takes {wanted} pictures a class; {advice.MORE_PICTURES} to use all {top_k} hits.")
    least = _FEW if automatic else wanted or 0
    told = (task for task in tasks if task.gained or not automatic)
    short = [f"{task.category.name} {task.have}" for task in told if task.have < least and "tried" not in task.search]
    if short and not top_k:
        shortfall = "Few pictures were found" if automatic else f"The results ran short of the {wanted} pictures wanted"
        warnings.append(f"{shortfall}: {listed(short, 20, str)}.")
    return warnings
