"""Writes a timeline's harvested links as a dataset with a config for all years, for each year and for the timeline."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypedDict, cast

from c2c_hf.publish.cards import dataset_metadata, render, source_facts
from c2c_hf.publish.dataset import LINKS, MANIFEST, check_destination, manifest_file, parquet_file
from c2c_hf.publish.files import Files
from c2c_hf.publish.hub import Repository
from c2c_hf.publish.privacy import LinkCounts, SharedLink, hub_id, public_links, why_private
from c2c_hf.publish.timeline import EVOTRENDS, Arrival, read_timeline
from c2c_hf.report.records import Row, SearchRecord
from c2c_hf.search import Hit
from c2c_hf.stats.neighbours import EXACT_UP_TO

SPLITS = ("train", "test")
_UNHARVESTED = "description: Timeline "  # In the metadata of `unharvested_card` alone.


class HarvestedRow(Row):
    split: str  # "train", "test", or why it is in neither.


@dataclass(frozen=True)
class Method:
    """How the links were harvested and split, for the card."""

    per_class: int
    backbone: str
    clean: str
    near_duplicate: float
    screened: bool  # Whether the pictures were checked for explicit content.


class _YearsLink(SharedLink):
    year: int


class _TimelineRow(TypedDict):
    year: int
    name: str
    query: str


def harvested_row(label: str, hit: Hit, hash: str | None, split: str = "train") -> HarvestedRow:
    kept = {"status": "kept", "reason": "", "detail": "", "decision": None, "weight": 1.0, "score": None}
    own = {"label": label, "found_as": label, "hash": hash, "step": 1, "labelled": False, "split": split}
    return cast(HarvestedRow, vars(hit) | kept | own)


def benchmark_files(
    timeline: Sequence[Arrival],
    rows: Sequence[HarvestedRow],
    method: Method,
    location: str,
    *,
    pushed: bool = False,
) -> tuple[Files, LinkCounts]:
    """`location` is what the card's snippet loads.

    Labels are strings. `ClassLabel` lists that differ between the years' files would be merged wrongly, in silence.
    """
    steps = {year: step for step, year in enumerate(sorted({arrival.year for arrival in timeline}), 1)}
    years = {arrival.spec.name: arrival.year for arrival in timeline}
    parts = defaultdict(list)
    fates = Counter((row["label"], why_private(row, pushed=pushed) or row["split"]) for row in rows)
    counts = LinkCounts()
    for row in rows:
        year = years[row["label"]]
        if row["split"] in SPLITS or why_private(row):
            for link in public_links([row], counts, pushed=pushed):
                parts[year, row["split"]].append({**link, "year": year, "step": steps[year]})
    searches = {
        each.spec.name: [
            SearchRecord(step=steps[each.year], suffixes=[], queries=list(each.spec.queries), since=None, until=None)
        ]
        for each in timeline
    }
    files: Files = {MANIFEST: manifest_file({"per_class": method.per_class}, searches)}
    names = {}
    for year, split in sorted(parts):
        name, data = parquet_file(f"{split}-{year}", parts[year, split], _YearsLink)
        names[year, split], files[name] = name, data
    # Parquet here too, as `load_dataset` reads every config in the format of the default one.
    name, data = parquet_file("timeline", _table(timeline), _TimelineRow)
    files[name] = data
    configs = [
        _config("all", names) | {"default": True},
        *(_config(str(year), {key: name for key, name in names.items() if key[0] == year}) for year in steps),
        _config("timeline", {(0, "train"): name}),
    ]
    harvest = {
        **asdict(method),
        "backbone": hub_id(method.backbone) or "a local model",
        "approximate": len(rows) > EXACT_UP_TO,
        "splits": Counter(fate for _, fate in fates.elements()),
        "counts": fates,
        "blanked": counts.blanked,
    }
    # An empty config is an error in `load_dataset`.
    metadata = dataset_metadata(counts.links, [config for config in configs if config["data_files"]])
    files["README.md"] = _card(timeline, metadata, location, harvest, counts).encode()
    return files, counts


def unharvested_card() -> str:
    """`evotrends/README.md` as it is shipped."""
    timeline = read_timeline()
    digest = hashlib.sha256(repr(_table(timeline)).encode()).hexdigest()[:12]
    # `load_dataset` caches by the card, so the card must change when the timeline does.
    config = _config("timeline", {(0, "train"): EVOTRENDS.name}) | {"description": f"Timeline {digest}"}
    return _card(timeline, dataset_metadata(len(timeline), [config]), "evotrends", None, LinkCounts())


def check_benchmark_folder(folder: Path, timeline: Path) -> None:
    """The folder may hold the timeline, or be a clone's `evotrends/`, whose card is ours to replace."""
    card = folder / "README.md"
    if not (card.is_file() and _UNHARVESTED.encode() in card.read_bytes()):
        check_destination(folder, allowed=[timeline])


def push_benchmark(files: Files, repository: Repository) -> str:
    repository.create()
    repository.upload(files, [f"{LINKS}/*.parquet"])
    return repository.url


def _table(timeline: Sequence[Arrival]) -> list[_TimelineRow]:
    return [{"year": each.year, "name": each.spec.name, "query": q} for each in timeline for q in each.spec.queries]


def _config(name: str, files: Mapping[tuple[int, str], str]) -> dict[str, Any]:
    paths = {split: [path for (_, its_split), path in files.items() if its_split == split] for split in SPLITS}
    return {"config_name": name, "data_files": [{"split": s, "path": paths[s]} for s in SPLITS if paths[s]]}


def _card(
    timeline: Sequence[Arrival],
    metadata: Mapping[str, Any],
    location: str,
    harvest: Mapping[str, Any] | None,
    counts: LinkCounts,
) -> str:
    return render(
        "benchmark.md",
        metadata,
        timeline=timeline,
        evotrends=list(timeline) == read_timeline(),
        location=repr(location).replace("`", r"\x60"),  # A Python literal, which cannot close its code block.
        repo=location if "/" in location else None,
        harvest=harvest,
        **source_facts(counts, bool(harvest and harvest["screened"])),
    )
