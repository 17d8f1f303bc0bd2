"""Harvests links for EvoTrends, or for a timeline of your own, and writes them as a dataset."""

import sys
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from c2c_hf.clean import CLEANERS
from c2c_hf.cli import console
from c2c_hf.config import PipelineSettings, RunOptions
from c2c_hf.core.messages import C2CError, listed
from c2c_hf.download import known_outcomes
from c2c_hf.fit import Tuning
from c2c_hf.gather import Wanted
from c2c_hf.pipeline import NOT_SCREENED, Pipeline, examples_of
from c2c_hf.publish import benchmark
from c2c_hf.publish.benchmark import HarvestedRow, Method, harvested_row
from c2c_hf.publish.dataset import link_warnings, write_dataset
from c2c_hf.publish.hub import Repository, check_push
from c2c_hf.publish.privacy import why_withheld
from c2c_hf.publish.split import NEAR_DUPLICATE, split_pictures
from c2c_hf.publish.timeline import EVOTRENDS, Arrival, read_timeline
from c2c_hf.search import Hit, queries_for


def build(
    timeline: Annotated[Path | None, typer.Option(help="A table of year, name and query. Default: EvoTrends.")] = None,
    out: Annotated[Path | None, typer.Option(help="Default: evotrends, or the timeline's name.")] = None,
    engine: Annotated[list[str] | None, typer.Option(help="As for `c2c learn`; repeatable.")] = None,
    per_class: Annotated[int, typer.Option(min=2, help="Pictures wanted for each class.")] = 1200,
    backbone: Annotated[
        str, typer.Option(help="Finds near-duplicates and outliers; with a text side, also explicit pictures.")
    ] = "facebook/dinov2-small",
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
    settings = PipelineSettings(engine=engine, backbone=backbone, per_class=per_class)
    options, tuning = RunOptions(allow_private_hosts=allow_private_hosts), Tuning(clean=clean)

    with console.progress_bars() as progress, Pipeline(settings, work, progress, options) as pipeline:
        pipeline.check(tuning, (query for each in arrivals for query in queries_for(each.spec)))
        if recheck:
            list(pipeline.downloader.recheck([url for url, outcome in known_outcomes(work).items() if outcome.picture]))
        rows, withheld = harvest(arrivals, pipeline)
        names, labels = np.unique([row["label"] for row in rows], return_inverse=True)
        pictures = [pipeline.pictures.get(str(row["hash"])) for row in rows]
        examples = pipeline.embed(examples_of(names.tolist(), [""] * len(names), labels, pictures))

    outliers = CLEANERS[clean](examples, tuning).weights == 0
    splits = split_pictures(examples.features[0].vectors, labels, outliers, near_duplicate, pictures)
    for row, split in zip(rows, splits, strict=True):
        row["split"] = split

    method = Method(per_class, backbone, clean, near_duplicate, screened=pipeline.text_backbone is not None)
    console.warn([] if method.screened else [NOT_SCREENED])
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


def harvest(arrivals: list[Arrival], pipeline: Pipeline) -> tuple[list[HarvestedRow], list[HarvestedRow]]:
    """A row for each picture of each class, and one for each link that was not fetched because it holds a secret.

    The searches have no date filter, since a year says when a class arrives and not when its pictures were taken.
    """
    withheld: dict[tuple[str, str], HarvestedRow] = {}

    def skip(label: str, hit: Hit) -> bool:
        if not hit.local and (reason := why_withheld(hit.url)):
            withheld[label, hit.url] = harvested_row(label, hit, None, reason)
        return hit.local or (label, hit.url) in withheld

    names, per_class = [each.spec.name for each in arrivals], pipeline.settings.per_class
    wanted = [Wanted(queries_for(each.spec), per_class, skip=partial(skip, each.spec.name)) for each in arrivals]
    rows: dict[tuple[str, str], HarvestedRow] = {}
    failures: Counter[str] = Counter()
    for name, found in zip(names, pipeline.collect(wanted, names, [""] * len(names)), strict=True):
        for hit, outcome in found:
            if outcome.picture:
                rows.setdefault((name, outcome.picture), harvested_row(name, hit, outcome.picture))
            else:
                failures[outcome.status] += 1
    counts = Counter(label for label, _ in rows)
    short = [f"{name} ({counts[name]})" for name in names if counts[name] < per_class]
    console.warn(pipeline.searcher.warnings)
    console.warn([f"Fewer pictures than asked for: {listed(short, 40, str)}."] if short else [])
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
