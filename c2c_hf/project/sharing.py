"""Exports a project's links, or pushes them to the Hub with its model."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from c2c_hf import publish
from c2c_hf.core.advice import RETRAIN
from c2c_hf.core.files import atomic_folder
from c2c_hf.core.messages import C2CError
from c2c_hf.model import Classifier, is_intact
from c2c_hf.project.folder import Folder
from c2c_hf.project.results import last_fit, record, saved_fit_id
from c2c_hf.project.rows import Rows
from c2c_hf.project.store import Store
from c2c_hf.publish.files import write_files
from c2c_hf.report.sheet import contact_sheet

_MOST_SECTIONS = 40


def export_links(store: Store, destination: Path) -> publish.Exported:
    exported = publish.export(record(store), Rows(store), destination)
    exported.warnings.extend(_unchecked(store))
    return exported


def push(folder: Folder, repo: str, *, private: bool, dry_run: bool, space: bool) -> publish.Pushed:
    if not dry_run:
        publish.check_push(repo)
    with held(folder) as store:
        rows = Rows(store)
        require_current_model(folder, store)
        send = publish.plan_push if dry_run else publish.push
        onnx, warnings = _in_onnx(folder.model)
        pushed = send(repo, folder.model, record(store), rows, private=private, space=space, onnx=onnx)
        pushed.warnings += warnings + _unchecked(store)
        if dry_run:
            _write_preview(folder, pushed)
        return pushed


def require_current_model(folder: Folder, store: Store) -> None:
    if Rows(store).any_stale() or saved_fit_id(folder) != last_fit(store).id:
        raise C2CError(f"Pictures were kept, dropped or withdrawn since the model was made. {RETRAIN.opening} first.")
    if not is_intact(folder.model):
        raise C2CError(f"A file in {folder.model} is missing or damaged. {RETRAIN.opening} first.")


@contextmanager
def held(folder: Folder) -> Iterator[Store]:
    """The store under the writer's lock, so that no run can change the model or the links meanwhile."""
    with folder.writing() as store:
        folder.sweep(store)
        yield store


def _in_onnx(model: Path) -> tuple[publish.Onnx | None, list[str]]:
    """The model's ONNX form, or else a warning that says why it has none."""
    from c2c_hf.export.graph import why_no_graph
    from c2c_hf.export.onnx_folder import onnx_files
    from c2c_hf.export.web import page_files

    classifier = Classifier.from_pretrained(model)
    if reason := why_no_graph(classifier):
        return None, [f"No ONNX file is published. {reason}"]
    files = onnx_files(classifier)
    return publish.Onnx(files, lambda: files | page_files()), []


def _unchecked(store: Store) -> list[str]:
    """Version 0.1 had no check, and asked Openverse with its safe search off."""
    if last_fit(store).screened_by or not store.web_links("", 1):
        return []
    return [
        f"The web pictures were not checked for explicit content. {RETRAIN.opening}, which checks them if the "
        "backbone reads text, as the default one does."
    ]


def _write_preview(folder: Folder, pushed: publish.Pushed) -> None:
    titled = len({link["label"] for link in pushed.sample}) <= _MOST_SECTIONS
    sections = defaultdict(list)
    for link in (each for each in pushed.sample if folder.pictures.has(str(each["hash"]))):
        sections[link["label"] if titled else "All classes"].append((folder.pictures.get(str(link["hash"])), ""))
    with atomic_folder(folder.preview) as new:
        write_files({f"{kind}-card.md": files["README.md"] for kind, files in pushed.files.items()}, new)
        if sections:
            contact_sheet(list(sections.items()), new / "sample.jpg")
            pushed.sheet = folder.preview / "sample.jpg"
