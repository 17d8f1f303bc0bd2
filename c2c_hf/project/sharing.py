"""A project on its way out, as an export or a push, and on its way in from a links-only dataset."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from c2c_hf import publish
from c2c_hf.core.files import atomic_folder
from c2c_hf.core.messages import C2CError
from c2c_hf.project.folder import Folder
from c2c_hf.project.rebuilding import Rebuilt, rebuild_into
from c2c_hf.project.record import record
from c2c_hf.project.rows import KEPT, join
from c2c_hf.project.settings import Several, Text
from c2c_hf.project.state import Row, State
from c2c_hf.project.upkeep import reconcile
from c2c_hf.publish.files import write_files
from c2c_hf.report.sheet import contact_sheet

if TYPE_CHECKING:
    from c2c_hf.project.api import Project

_MOST_SECTIONS = 40


def export(project: "Project", folder: Text) -> publish.Exported:
    with _held(project.folder) as (state, rows):
        return publish.export(record(state, rows), rows, Path(folder).expanduser())


def push(
    project: "Project", repo: str, private: bool = True, dry_run: bool = False, space: bool = True
) -> publish.Pushed:
    if not dry_run:
        publish.check_push(repo)
    with _held(project.folder) as (state, rows):
        trained = {(row["class_id"], row["hash"]) for row in state.verdicts if row["weight"]}
        kept = {(row["label_id"], row["hash"]) for row in rows if row["status"] == KEPT}
        if trained != kept or not project.model_path.is_dir():
            raise C2CError(
                "Pictures were kept, dropped or withdrawn since the model was made. Run `c2c retrain` first."
            )
        send = publish.plan_push if dry_run else publish.push
        pushed = send(repo, project.model_path, record(state, rows), rows, private=private, space=space)
        if dry_run:
            _write_preview(project.folder, pushed, rows)
        return pushed


def rebuild(
    project: "Project",
    source: Text,
    allow_private_hosts: bool = False,
    backbone: Several | None = None,
    keep_changed: bool = False,
) -> Rebuilt:
    return rebuild_into(project.folder, str(source), backbone, allow_private_hosts, keep_changed, project.progress)


@contextmanager
def _held(folder: Folder) -> Iterator[tuple[State, list[Row]]]:
    """Under the lock, so that the model, the links and the cards are of one moment."""
    if not folder.has_classes():
        raise C2CError(f"{folder.root} has nothing to publish; run `c2c learn NAMES` first, or give --project.")
    with folder.writing() as state:
        reconcile(folder, state)
        yield state, join(state)


def _write_preview(folder: Folder, pushed: publish.Pushed, rows: list[Row]) -> None:
    sample = publish.sample_links(rows)
    titled = len({row["label"] for row in sample}) <= _MOST_SECTIONS
    sections = defaultdict(list)
    for row in sample:
        sections[row["label"] if titled else "All classes"].append((folder.pictures.get(row["hash"]), ""))
    with atomic_folder(folder.preview) as new:
        write_files({f"{kind}-card.md": files["README.md"] for kind, files in pushed.files.items()}, new)
        if sample:
            contact_sheet(list(sections.items()), new / "sample.jpg")
            pushed.sheet = folder.preview / "sample.jpg"
