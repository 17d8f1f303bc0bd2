"""Harvests links for EvoTrends, or for a timeline of your own, and writes them as a dataset."""

import sys
from collections import Counter
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from c2c_hf.clean import CLEANERS
from c2c_hf.cli import console
from c2c_hf.core.examples import Examples
from c2c_hf.core.messages import C2CError, Progress, listed
from c2c_hf.download import Downloader, known_outcomes
from c2c_hf.embed import Backbone
from c2c_hf.fit import Tuning
from c2c_hf.gather import Wanted, gather
from c2c_hf.publish import benchmark
from c2c_hf.publish.dataset import link_warnings, write_dataset
from c2c_hf.publish.hub import Repository, check_push
from c2c_hf.publish.privacy import why_withheld
from c2c_hf.publish.split import NEAR_DUPLICATE, split_pictures
from c2c_hf.publish.timeline import EVOTRENDS, Arrival, read_timeline
from c2c_hf.search import Hit, Searcher, queries_for, resolve_engines

Rows = list[dict[str, Any]]


def build(
    timeline: Annotated[Path | None, typer.Option(help="A table of year, name and query. Default: EvoTrends.")] = None,
    out: Annotated[Path | None, typer.Option(help="Default: evotrends, or the timeline's name.")] = None,
    engine: Annotated[list[str] | None, typer.Option(help="As for `c2c learn`; repeatable.")] = None,
    per_class: Annotated[int, typer.Option(min=2, help="Pictures wanted for each class.")] = 1200,
    backbone: Annotated[str, typer.Option(help="Finds near-duplicates and outliers.")] = "facebook/dinov2-small",
    clean: Annotated[str, typer.Option(help=f"The test split's cleaner: {', '.join(CLEANERS)}.")] = "c2c",
    near_duplicate: Annotated[float, typer.Option(min=0.5, max=0.999, help="The least cosine.")] = NEAR_DUPLICATE,
    work: Annotated[Path, typer.Option(help="Keeps searches, pictures and features.")] = Path("c2c-harvest"),
    recheck: Annotated[bool, typer.Option("--recheck", help="Leave out pictures withdrawn since last time.")] = False,
    push: Annotated[str | None, typer.Option(metavar="USER/NAME", help="Also publish the dataset.")] = None,
    public: Annotated[bool, typer.Option("--public", help="Push it for everyone to see.")] = False,
    allow_private_hosts: console.PrivateHostsOption = False,
) -> None:
    """Search for each class of a timeline, split the links into train and test, and write the dataset."""
    arrivals = read_timeline(timeline or EVOTRENDS)
    out = out or Path(timeline.stem if timeline and arrivals != read_timeline() else "evotrends")
    benchmark.check_benchmark_folder(out, timeline or EVOTRENDS)
    if clean not in CLEANERS:
        raise C2CError(f"There is no cleaner {clean!r}. Choose one of: {', '.join(CLEANERS)}.")
    if push:
        check_push(push)
    repository = Repository.open("dataset", push, private=not public) if push else None
    engines, model = resolve_engines(engine), Backbone.open(backbone)

    with console.progress_bars() as progress, Downloader(work, allow_private_hosts=allow_private_hosts) as downloader:
        if recheck:
            list(downloader.recheck([url for url, outcome in known_outcomes(work).items() if outcome.picture]))
        with Searcher(engines, work / "searches") as searcher:
            rows, withheld = harvest(arrivals, per_class, searcher, downloader, progress)
        pictures = [downloader.store.get(row["hash"]) for row in rows]
        features = model.features(pictures, exact=True, cache=work / "features", progress=progress)

    names, labels = np.unique([row["label"] for row in rows], return_inverse=True)
    nobody = np.zeros(len(rows), bool)
    examples = Examples(names.tolist(), [""] * len(names), labels, [features], nobody, nobody, pictures=pictures)
    verdicts = CLEANERS[clean](examples, Tuning())
    splits = split_pictures(features.vectors, labels, verdicts.weights == 0, near_duplicate, pictures)
    rows = [row | {"split": split} for row, split in zip(rows, splits, strict=True)]

    method = {"per_class": per_class, "backbone": backbone, "clean": clean, "near_duplicate": near_duplicate}
    files, links = benchmark.benchmark_files(arrivals, rows + withheld, method, out.resolve().name)
    write_dataset(files, out)
    console.warn(link_warnings(links))
    console.say_table(["split", "pictures"], Counter(splits).most_common())
    console.say(f"Wrote {out}")
    if repository:
        files, links = benchmark.benchmark_files(arrivals, rows + withheld, method, repository.name, pushed=True)
        console.warn(link_warnings(links))
        if not links.links:
            raise C2CError(f"Nothing was pushed, since every link is at a private address. The dataset is in {out}.")
        console.say(f"Pushed {benchmark.push_benchmark(files, repository)}")
    tested = {row["label"] for row in rows if row["split"] == "test"}
    if untested := [each.spec.name for each in arrivals if each.spec.name not in tested]:
        raise C2CError(f"No test picture for {listed(untested, 40)}. Try other queries, or a higher --near-duplicate.")


def harvest(
    arrivals: list[Arrival], per_class: int, searcher: Searcher, downloader: Downloader, progress: Progress
) -> tuple[Rows, Rows]:
    """A row for each picture of each class, and one for each link that was passed over as a secret.

    No date filter: a year says when a class arrives, not its pictures.
    """
    withheld: dict[tuple[str, str], dict[str, Any]] = {}

    def skip(label: str, hit: Hit) -> bool:
        if not hit.local and (reason := why_withheld(hit.url)):
            withheld[label, hit.url] = {"label": label, "url": hit.url, "split": reason}
        return hit.local or (label, hit.url) in withheld

    wanted = [Wanted(queries_for(each.spec), per_class, skip=partial(skip, each.spec.name)) for each in arrivals]
    searcher.check(query for want in wanted for query in want.queries)
    rows: dict[tuple[str, str], dict[str, Any]] = {}
    failures: Counter[str] = Counter()
    for arrival, found in zip(arrivals, gather(wanted, searcher, downloader, progress=progress), strict=True):
        for hit, outcome in found:
            row = asdict(hit) | {
                "label": arrival.spec.name,
                "hash": outcome.picture,
                "labelled": False,
                "status": "kept",
            }
            if not outcome.picture:
                failures[outcome.status] += 1
            else:
                rows.setdefault((arrival.spec.name, outcome.picture), row)
    counts = Counter(label for label, _ in rows)
    short = [f"{name} ({counts[name]})" for name in (each.spec.name for each in arrivals) if counts[name] < per_class]
    console.warn(searcher.warnings + ([f"Fewer pictures than asked for: {listed(short, 40, str)}."] if short else []))
    if len(counts) < 2:
        way_out = "add --allow-private-hosts" if failures["refused"] else "use an engine that gives web links"
        raise C2CError(f"Fewer than two classes have a picture with a link. Check the network, or {way_out}.")
    return list(rows.values()), list(withheld.values())


if __name__ == "__main__":
    try:
        typer.run(build)
    except C2CError as error:
        console.note(f"error: {error}")
        sys.exit(1)
