"""Publishes a model, its links and a Space under one name, each linked to the others."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from c2c_hf.core import advice
from c2c_hf.core.files import json_bytes, read_json
from c2c_hf.core.messages import C2CError
from c2c_hf.model.folder import MANIFEST
from c2c_hf.publish.cards import model_card
from c2c_hf.publish.dataset import LINKS, LinkTable, dataset_files, link_warnings
from c2c_hf.publish.files import Files, files_in
from c2c_hf.publish.hub import PlanNeeded, Repository, check_name
from c2c_hf.publish.privacy import LinkCounts, SharedLink, hub_id
from c2c_hf.publish.redact import HIDDEN, redacted
from c2c_hf.publish.space import space_files
from c2c_hf.report.records import Record, Row

# What a later push may delete. The owner's other files stay.
REPLACES = {
    "model": ["*.safetensors", "*config.json", "*.index.json"],
    "dataset": [f"{LINKS}/*.parquet"],
    "space": ["c2c_hf/*"],
}


@dataclass
class Pushed:
    """What a push sent, or after a dry run would send.

    Attributes:
        files: For the model, the dataset and the Space, each file's path or content.
        warnings: What the user should read.
        left_out: How many kept pictures have no link in the dataset, by reason.
        blanked: How many page and thumbnail links were taken out of their rows, by reason.
        sample: A random sample of the links, in the order of their labels.
        urls: Each repository's address on the Hub.
        refused: Why the Space did not go up, and what to do.
        sheet: After a dry run, a picture of the sample to look over.
    """

    files: dict[str, Files]
    warnings: list[str]
    left_out: dict[str, int]
    blanked: dict[str, int]
    sample: list[SharedLink] = field(repr=False)
    urls: dict[str, str] = field(default_factory=dict)
    refused: str | None = None
    sheet: Path | None = None


def plan_push(
    repo: str, model: Path, record: Record, rows: Iterable[Row], *, private: bool = True, space: bool = True
) -> Pushed:
    """What a push would send. Needs no token and no network."""
    check_name(repo)
    table = LinkTable(rows, pushed=True)
    counts, sample = table.counts, sorted(table.sample, key=lambda link: link["label"])
    _refuse_private_features(record, counts)
    plan = Pushed(
        {"model": _model_files(model, record)}, link_warnings(counts), counts.left_out, counts.blanked, sample
    )
    plan.files["model"]["README.md"] = model_card(record, counts, repo, space=space).encode()
    if counts.links:
        plan.files["dataset"] = dataset_files(record, table, repo, space=space)
    else:
        plan.warnings.append("No dataset is published, since no picture has a link.")
    if space:
        plan.files["space"] = space_files(repo, dataset=bool(counts.links))
        if private:
            plan.warnings.append(
                "To let the Space read the private model, give it a read token as the secret HF_TOKEN."
            )
    return plan


def push(
    repo: str, model: Path, record: Record, rows: Iterable[Row], *, private: bool = True, space: bool = True
) -> Pushed:
    pushed = plan_push(repo, model, record, rows, private=private, space=space)
    repositories = {kind: Repository.open(kind, repo, private) for kind in pushed.files}
    for kind in list(repositories):
        try:
            repositories[kind].create()
        except PlanNeeded as error:
            if kind != "space":
                raise
            pushed = plan_push(repo, model, record, rows, private=private, space=False)  # Cards with no dead link.
            pushed.refused = f"{error} Then push again, or add --no-space and use `c2c app` on your own machine."
    for kind, files in pushed.files.items():  # The Space is last, as it starts by loading the model.
        repositories[kind].upload(files, REPLACES[kind])
        pushed.urls[kind] = repositories[kind].url
    return pushed


def _model_files(model: Path, record: Record) -> Files:
    files: Files = {name: file for name, file in files_in(model).items() if name.endswith((".safetensors", ".json"))}
    # The manifest names a local backbone by its folder, and a config may remember where it was loaded from.
    backbones = [hub_id(name) or HIDDEN for name in record["settings"]["backbone"]]
    files[MANIFEST] = json_bytes(read_json(model / MANIFEST) | {"backbones": backbones})
    for name in files:
        if Path(name).name == "config.json":
            files[name] = json_bytes(redacted(read_json(model / name)))
    return files


def _refuse_private_features(record: Record, links: LinkCounts) -> None:
    """Other heads hold sums over a class. KNN holds each picture's features, from which it can be partly redrawn."""
    if record["settings"].get("head") == "knn" and (private := sum(links.left_out.values())):
        raise C2CError(
            f"A knn model holds the features of every picture, and {private:,} of these pictures are private. "
            f"{advice.USUAL_HEAD.opening}, then push again."
        )
