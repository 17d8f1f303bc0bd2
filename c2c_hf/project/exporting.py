"""`c2c export`: a function for each format, which writes the project's links, pictures or model to a folder."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from c2c_hf.core.messages import C2CError, Progress
from c2c_hf.export.destination import Destination
from c2c_hf.project import kept_pictures, sharing
from c2c_hf.project.folder import Folder
from c2c_hf.project.store import Store
from c2c_hf.publish.files import Files

if TYPE_CHECKING:
    from c2c_hf.project.model_export import ExportedModel


@dataclass(frozen=True)
class ExportJob:
    project: Folder
    store: Store  # Under the writer's lock.
    destination: Destination
    small: bool
    progress: Progress


class ExportResult(Protocol):
    """What the result of every format has. Each is a dataclass, which `--json` prints."""

    @property
    def folder(self) -> Path: ...
    @property
    def warnings(self) -> list[str]: ...
    @property
    def summary(self) -> str: ...


def export_onnx(job: ExportJob, extra: Files | None = None) -> "ExportedModel":
    """`extra` holds further files to write beside the model."""
    from c2c_hf.project.model_export import export_model

    return export_model(job, extra or {})


def export_web(job: ExportJob) -> "ExportedModel":
    from c2c_hf.export.web import page_files

    return export_onnx(job, page_files())


FORMATS: dict[str, Callable[[ExportJob], ExportResult]] = {
    "links": lambda job: sharing.export_links(job.store, job.destination.folder),
    "pictures": lambda job: kept_pictures.export(job.store, job.project.pictures, job.destination),
    "onnx": export_onnx,
    "web": export_web,
}
MODEL_FORMATS = ("onnx", "web")  # These have a small version.


def export(project: Folder, folder: Path, format: str, *, small: bool, progress: Progress) -> ExportResult:
    name = str(format).strip().lower()
    if name not in FORMATS:
        raise C2CError(f"There is no export format {format!r}; choose from {', '.join(FORMATS)}.")
    if small and name not in MODEL_FORMATS:
        raise C2CError(f"Only a model can be made small. Export as {' or '.join(MODEL_FORMATS)}, not as {name}.")
    if project.owns(folder.resolve()):
        raise C2CError(f"{folder} lies among the project's own files, which it replaces. Name another folder.")
    with sharing.held(project) as store:
        if name == "pictures" and any(map(folder.resolve().is_relative_to, store.state.settings.labelled)):
            raise C2CError(
                f"The project follows {folder}, and would take the copies for your own. Name another folder."
            )
        return FORMATS[name](ExportJob(project, store, Destination(folder, name), small, progress))
