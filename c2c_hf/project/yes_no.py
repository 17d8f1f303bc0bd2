"""One name alone makes a yes/no model. This finds the pictures of its second class: siblings, and unrelated things."""

from c2c_hf.core import advice
from c2c_hf.core.classlist import class_key
from c2c_hf.core.messages import C2CError
from c2c_hf.project.collecting import Collector, Task
from c2c_hf.project.store import Category
from c2c_hf.search.queries import names_a_style
from c2c_hf.steer.kinds import Belonging

_COUNT = 160  # Under the automatic count. About half are siblings.
_SIBLINGS = ("{}", "types of {}", "popular {}", "rare {}", "{} close-up photo")
_NEIGHBOURS = 2  # Kinds that the pictures resemble besides their own, as a cat does a rabbit.
_UNRELATED = ("landscape", "person", "room", "food", "vehicle", "animal", "document")


def collect_other(collector: Collector, named: Task, other: Category) -> Task:
    """Give `other` its search, and collect for it. Call it once the named class has its pictures."""
    name, (kind, neighbours) = named.category.name, _kinds(collector, named)
    siblings = [words.format(kind) for words in _SIBLINGS] if kind else []
    queries = [words for words in dict.fromkeys([*siblings, *neighbours, *_UNRELATED]) if words != class_key(name)]
    if (engines := collector.settings.engine) and all(spec.startswith("folder:") for spec in engines):
        queries = [other.name]  # A folder answers by the label, so no other words may be given the credit.
    step, since, until = named.search["step"], named.search["since"], named.search["until"]
    other.searches.append(
        {"step": step, "suffixes": [], "queries": queries, "since": since, "until": until, "count": _COUNT}
    )
    task = Task(other, other.searches[-1])
    collector.collect([task])
    found = {hit.query for hit, outcome in collector.store.so_far(other.id) if outcome.picture}
    if not (found or task.failures or collector.pipeline.searcher.failed):
        raise C2CError(
            f"A model of {name!r} alone needs pictures of other things, and the search found none. Name a second "
            f"class too, or {advice.OTHER_ENGINE}."
        )
    if found and not (task.local or found & {*siblings, *(() if kind else neighbours)}):
        collector.warnings.append(
            f"{other.name!r} has no pictures of things that resemble {name!r}, so those may be taken for it; "
            f"{advice.LABEL_OTHER}."
        )
    return task


def _kinds(collector: Collector, named: Task) -> tuple[str, list[str]]:
    """What the class is a sort of, if anything, and the kinds that come next."""
    category, reader = named.category, collector.sample([named]).reader if named.have else None
    kind = "" if names_a_style(category.suffix) else category.suffix
    shown = [each for each in reader.likeliest_kinds(0) if each != class_key(kind)] if reader else []
    if reader and not kind and reader.belonging(0, shown[0]) is Belonging.MEMBER:
        kind = named.search["kind"] = shown.pop(0)
    neighbours = [each for each in shown if each != class_key(category.name)][:_NEIGHBOURS]
    return "" if class_key(kind) == class_key(category.name) else kind, neighbours
