"""Publishes a model, its links and a Space under one name, each linked to the others."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from c2c_hf.config import is_head_file
from c2c_hf.core import advice
from c2c_hf.core.files import json_bytes, read_json
from c2c_hf.core.messages import C2CError
from c2c_hf.core.predictors import Neighbours, from_arrays
from c2c_hf.embed.storage import load_tensors
from c2c_hf.model.folder import MANIFEST, PREDICTOR
from c2c_hf.publish.cards import model_card
from c2c_hf.publish.dataset import LINKS, LinkTable, dataset_files, link_warnings
from c2c_hf.publish.files import Files, files_in
from c2c_hf.publish.hub import PlanNeeded, Repository, check_name
from c2c_hf.publish.privacy import LinkCounts, SharedLink, hub_id
from c2c_hf.publish.redact import HIDDEN, redacted
from c2c_hf.publish.space import space_files, static_space_files
from c2c_hf.report.records import Record, Row

# What a later push may delete. The owner's other files stay.
REPLACES = {
    "model": ["*.safetensors", "*config.json", "*.index.json", "onnx/model.onnx", "onnx/example.py"],
    "dataset": [f"{LINKS}/*.parquet"],
    "space": ["c2c_hf/*", "runtime/ort*"],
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

    files: dict[str, Files] = field(repr=False)
    warnings: list[str]
    left_out: dict[str, int]
    blanked: dict[str, int]
    sample: list[SharedLink] = field(repr=False)
    urls: dict[str, str] = field(default_factory=dict)
    refused: str | None = None
    sheet: Path | None = None


@dataclass(frozen=True)
class Onnx:
    """The model in ONNX, and the page that runs it."""

    files: Files
    page: Callable[[], Files]  # With the model. Called only for a static Space, since it may download the runtime.


def plan_push(
    repo: str,
    model: Path,
    record: Record,
    rows: Iterable[Row],
    *,
    private: bool = True,
    space: bool = True,
    onnx: Onnx | None = None,
    page: Files | None = None,
) -> Pushed:
    """What a push would send. Needs no token and no network. With `page` the Space is that page, and not the app."""
    check_name(repo)
    table = LinkTable(rows, pushed=True)
    counts, sample = table.counts, sorted(table.sample, key=lambda link: link["label"])
    _refuse_private_features(model, record, counts)
    plan = Pushed(
        {"model": _model_files(model, record)}, link_warnings(counts), counts.left_out, counts.blanked, sample
    )
    if onnx:
        plan.files["model"] |= {f"onnx/{name}": file for name, file in onnx.files.items()}
    plan.files["model"]["README.md"] = model_card(record, counts, repo, space=space, onnx=bool(onnx)).encode()
    if counts.links:
        plan.files["dataset"] = dataset_files(record, table, repo, space=space)
    else:
        plan.warnings.append("No dataset is published, since no picture has a link.")
    if page:
        plan.files["space"] = static_space_files(repo, page, dataset=bool(counts.links))
        plan.warnings.append(
            "The Space is a static page that runs the model in the browser. For the Gradio app, which needs a paid "
            "plan, delete that Space and push again."
        )
    elif space:
        plan.files["space"] = space_files(repo, dataset=bool(counts.links))
        if private:
            plan.warnings.append(
                "To let the Space read the private model, give it a read token as the secret HF_TOKEN."
            )
    return plan


def push(
    repo: str,
    model: Path,
    record: Record,
    rows: Iterable[Row],
    *,
    private: bool = True,
    space: bool = True,
    onnx: Onnx | None = None,
) -> Pushed:
    plan = partial(plan_push, repo, model, record, rows, private=private, onnx=onnx)
    pushed = plan(space=space)
    repositories = {kind: Repository.open(kind, repo, private) for kind in pushed.files}
    for kind, repository in repositories.items():
        if kind != "space":
            repository.create()
    if space:
        try:
            if page := _create_space(repositories["space"], onnx):
                pushed = plan(page=page)
        except C2CError as error:
            pushed = plan(space=False)  # Cards with no dead link.
            state = "keeps its earlier model" if repositories["space"].existing else "did not"
            pushed.refused = f"The model went up, but the Space {state}. {error}"
    for kind, files in pushed.files.items():  # The Space is last, as it starts by loading the model.
        repositories[kind].upload(files, REPLACES[kind])
        pushed.urls[kind] = repositories[kind].url
    return pushed


def _create_space(space: Repository, onnx: Onnx | None) -> Files | None:
    """Create a Gradio Space or, failing a paid plan, a static one, whose page is returned. One that exists stays."""
    if not space.static:
        with suppress(PlanNeeded):
            space.create()
            return None
    if not onnx:
        raise C2CError("A Gradio Space needs a paid plan, and a static one needs a model that can be put in ONNX.")
    page = onnx.page()  # First, so that a failed download leaves no empty Space.
    space.static = True
    space.create()
    return page


def _model_files(model: Path, record: Record) -> Files:
    files: Files = {name: file for name, file in files_in(model).items() if name.endswith((".safetensors", ".json"))}
    # The manifest names a local backbone by its folder, and a config may remember where it was loaded from.
    backbones = [hub_id(name) or HIDDEN for name in record["settings"]["backbone"]]
    files[MANIFEST] = json_bytes(read_json(model / MANIFEST) | {"backbones": backbones})
    for name in files:
        if Path(name).name == "config.json":
            files[name] = json_bytes(redacted(read_json(model / name)))
    return files


def _refuse_private_features(model: Path, record: Record, links: LinkCounts) -> None:
    """Other heads hold sums over a class. KNN holds each picture's features, from which it can be partly redrawn."""
    head = str(record["settings"].get("head"))
    is_knn = head == "knn" or (
        is_head_file(head) and isinstance(from_arrays(load_tensors(model / PREDICTOR)), Neighbours)
    )
    if is_knn and (private := sum(links.left_out.values())):
        raise C2CError(
            f"A knn model holds the features of every picture, and {private:,} of these pictures are private. "
            f"{advice.USUAL_HEAD.opening}, then push again."
        )
