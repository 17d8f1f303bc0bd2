"""Publishes a model, its links and a Space under one name, each linked to the others."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from c2c_hf.core.files import json_bytes, read_json
from c2c_hf.core.messages import C2CError
from c2c_hf.model.folder import MANIFEST
from c2c_hf.publish.cards import model_card
from c2c_hf.publish.dataset import LINKS, dataset_files, link_warnings
from c2c_hf.publish.files import Files, files_in
from c2c_hf.publish.hub import PlanNeeded, Repository, check_name
from c2c_hf.publish.privacy import Links, Record, Row, hub_id, public_links
from c2c_hf.publish.redact import HIDDEN, redacted
from c2c_hf.publish.space import space_files

SAMPLE = 280  # The authors looked over "a few hundred".

# What a later push may delete. The owner's other files stay.
REPLACES = {
    "model": ["*.safetensors", "*config.json", "*.index.json"],
    "dataset": [f"{LINKS}/*.parquet"],
    "space": ["c2c_hf/*"],
}


@dataclass
class Pushed:
    files: dict[str, Files]  # By kind of repository: what was sent, or would be.
    warnings: list[str]
    left_out: dict[str, int]
    blanked: dict[str, int]
    urls: dict[str, str] = field(default_factory=dict)
    refused: str | None = None  # Why the Space did not go up, and what to do.
    sheet: Path | None = None  # After a dry run, the pictures to look over.


def plan_push(
    repo: str, model: Path, record: Record, rows: Sequence[Row], *, private: bool = True, space: bool = True
) -> Pushed:
    """What a push would send. Needs no token and no network."""
    check_name(repo)
    links = public_links(rows, pushed=True)
    _refuse_private_features(record, links)
    plan = Pushed({"model": _model_files(model, record)}, link_warnings(links), links.left_out, links.blanked)
    plan.files["model"]["README.md"] = model_card(record, rows, repo, space=space).encode()
    if links.rows:
        plan.files["dataset"] = dataset_files(record, rows, repo, space=space)
    else:
        plan.warnings.append("No dataset is published, since no picture has a link.")
    if space:
        plan.files["space"] = space_files(repo, dataset=bool(links.rows))
        if private:
            plan.warnings.append(
                "To let the Space read the private model, give it a read token as the secret HF_TOKEN."
            )
    return plan


def push(
    repo: str, model: Path, record: Record, rows: Sequence[Row], *, private: bool = True, space: bool = True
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


def sample_links(rows: Sequence[Row]) -> list[Row]:
    """A fresh random sample of what would be published, in the order of the classes."""
    links = public_links(rows, pushed=True).rows
    return [links[index] for index in sorted(random.sample(range(len(links)), min(SAMPLE, len(links))))]


def _model_files(model: Path, record: Record) -> Files:
    files: Files = {name: file for name, file in files_in(model).items() if name.endswith((".safetensors", ".json"))}
    # The manifest names a local backbone by its folder, and a config may remember where it was loaded from.
    backbones = [hub_id(name) or HIDDEN for name in record["settings"]["backbone"]]
    files[MANIFEST] = json_bytes(read_json(model / MANIFEST) | {"backbones": backbones})
    for name in files:
        if Path(name).name == "config.json":
            files[name] = json_bytes(redacted(read_json(model / name)))
    return files


def _refuse_private_features(record: Record, links: Links) -> None:
    """Other heads hold sums over a class. KNN holds each picture's features, from which it can be partly redrawn."""
    if record["settings"].get("head") == "knn" and (private := sum(links.left_out.values())):
        raise C2CError(
            f"A knn model holds the features of every picture, and {private:,} of these pictures are private. "
            "Run `c2c learn --head gda`, then push again."
        )
