"""Brings pictures into the project: from searches, embedding them as they arrive, and from the user's folder."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import asdict, replace
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TypeVar

from c2c_hf.core.messages import C2CError, Progress, listed
from c2c_hf.core.pictures import Picture, PictureStore
from c2c_hf.download import Outcome
from c2c_hf.embed import Backbone
from c2c_hf.gather import Found, Wanted
from c2c_hf.project.folder import Folder
from c2c_hf.project.plan import Task
from c2c_hf.project.rows import licensed
from c2c_hf.project.state import LABELLED, Row, State
from c2c_hf.readers.labelled import read_labelled
from c2c_hf.search import Hit

_PROMPTS = 64

T = TypeVar("T")
Arrived = Callable[[Picture], None]


def still_wanted(state: State, tasks: Sequence[Task], folder: Folder) -> list[Wanted]:
    """What each search lacks. A link that gave a picture is never asked for again."""
    hashes = {row["url"]: row["hash"] for row in state.pictures if row["hash"]}
    usable: dict[int, list[Row]] = defaultdict(list)
    for hit in state.hits:
        if hit["url"] in hashes and hit["engine"] != LABELLED and licensed(hit, state.settings.licence):
            usable[hit["class_id"]].append(hit)

    def wanted(task: Task) -> Wanted:
        hits = usable[task.category.id]
        urls = {hit["url"] for hit in hits}
        first_seen = {hashes[hit["url"]]: hit["step"] for hit in reversed(hits)}
        have = sum(step == task.search.step for step in first_seen.values())
        return Wanted(
            task.queries(state.settings.licence),
            max(state.settings.per_class - have, 0),
            first_seen.keys(),
            lambda hit: storable(hit.url) in urls or (hit.local and folder.owns(Path(hit.url))),
        )

    return [wanted(task) for task in tasks]


def storable(path: str) -> str:
    """Parquet holds only UTF-8, and a file unzipped from Windows may be named in something else."""
    return path.encode("utf-8", "backslashreplace").decode()


def record(state: State, found: Iterable[tuple[int, int, Found]]) -> None:
    """Add (class id, step, (hit, outcome)). A link tried again replaces its earlier row."""
    hits = {(row["class_id"], row["url"], row["engine"] == LABELLED): row for row in state.hits}
    outcomes = []
    for class_id, step, (hit, outcome) in found:
        url = storable(hit.url)
        hits[class_id, url, hit.engine == LABELLED] = asdict(hit) | {"class_id": class_id, "step": step, "url": url}
        outcomes.append(replace(outcome, url=url))
    state.hits = list(hits.values())
    record_outcomes(state, outcomes)


def record_outcomes(state: State, outcomes: Iterable[Outcome]) -> None:
    pictures = {row["url"]: row for row in state.pictures}
    for outcome in outcomes:
        # A link refused or unreachable today keeps the picture that it gave before.
        if outcome.status in ("refused", "passing") and pictures.get(outcome.url, {}).get("hash"):
            continue
        pictures[outcome.url] = {
            "url": outcome.url,
            "hash": outcome.picture,
            "status": outcome.status,
            "detail": outcome.reason or "",
            "from_thumbnail": outcome.from_thumbnail,
        }
    urls = {row["url"] for row in state.hits}
    state.pictures = [row for url, row in pictures.items() if url in urls]


def take_labelled(state: State, folder: Folder, store: PictureStore, *, just_named: bool) -> list[str]:
    """Make the project's labelled pictures those now in the user's folder. Returns warnings."""
    source = state.settings.labelled
    if not source:
        state.hits = [row for row in state.hits if row["engine"] != LABELLED]
        record_outcomes(state, [])
        return []
    known = {category.name: category for category in state.classes}
    try:
        labelled = read_labelled(source, split="train", classes=list(known))
    except C2CError:
        if just_named:
            raise
        return [
            f"{source} is gone or has no pictures; the project's copies of your labelled pictures were used. "
            '--labelled "" forgets them.'
        ]
    urls = [
        str(picture.source) if isinstance(picture.source, Path) else f"{source}#{rank}"
        for rank, picture in enumerate(labelled.pictures, 1)
    ]
    # The folder of a renamed class still bears the old name.
    by_id = {category.id: category for category in state.classes}
    before = {row["url"]: by_id[row["class_id"]] for row in state.hits if row["engine"] == LABELLED}
    if Path(source).is_dir():
        named = zip(labelled.names, map(storable, urls), strict=True)
        known = {name: before[url] for name, url in named if url in before} | known
    found, unknown = [], set()
    for rank, (picture, name, url) in enumerate(zip(labelled.pictures, labelled.names, urls, strict=True), 1):
        if folder.owns(Path(url)):
            continue
        if (category := known.get(name)) is None:
            unknown.add(name)
            continue
        outcome = Outcome(url, "ok", picture=store.add(picture.source).hash)
        step = category.searches[0].step if category.searches else 1
        found.append((category.id, step, (Hit(url, LABELLED, rank, local=True), outcome)))
    if just_named and not found:
        raise C2CError(f"No folder in {source} bears the name of a class; it has {listed(sorted(unknown))}.")
    state.hits = [row for row in state.hits if row["engine"] != LABELLED]
    record(state, found)
    unused = [f"Labelled pictures of {listed(sorted(unknown))} were not used; learn those classes to add them."]
    return [*(f"Skipped {line}" for line in labelled.unreadable), *labelled.warnings, *(unused if unknown else [])]


def while_embedding(
    work: Callable[[Arrived, Progress], T],
    backbone: Backbone,
    folder: Folder,
    progress: Progress,
    prompts: Sequence[str] = (),
) -> T:
    """Run `work` on a thread, and embed here what it brings: the processor need not wait for the network."""
    arrivals: SimpleQueue[Picture | None] = SimpleQueue()
    stop = threading.Event()

    def report(stage: str, done: int, total: int, /) -> None:
        if stop.is_set():
            raise CancelledError
        progress(stage, done, total)

    def with_backlog(stage: str, done: int, total: int, /) -> None:
        progress(stage, done, total + max(arrivals.qsize() - future.done(), 0))  # A finished `work` queues a None.

    def stream() -> Iterator[Picture]:
        while True:
            try:
                picture = arrivals.get(timeout=0.5)  # On Windows, Ctrl-C does not break an endless wait.
            except Empty:
                continue
            if future.done():
                future.result()  # A failure need not wait for the backlog.
            if picture is None:
                return
            yield picture

    with ThreadPoolExecutor(1) as pool, ThreadPoolExecutor(1) as reader:
        future = pool.submit(work, arrivals.put, report)
        future.add_done_callback(lambda _: arrivals.put(None))
        try:
            # The two towers load side by side. Prompts go in parts, so that a cancelled run need not wait for all.
            parts = (prompts[first : first + _PROMPTS] for first in range(0, len(prompts), _PROMPTS))
            prepared = reader.map(backbone.prepare, parts)
            backbone.warm(stream(), cache=folder.features, progress=with_backlog)
            list(prepared)
        finally:
            stop.set()
            reader.shutdown(wait=False, cancel_futures=True)
        return future.result()
