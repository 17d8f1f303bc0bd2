"""Ship: an export as a file to download, and what a push would send."""

import tempfile
import zipfile
from pathlib import Path

from starlette.responses import FileResponse, Response

from c2c_hf.app import jobs
from c2c_hf.app.markup import Call
from c2c_hf.app.session import Download, PushPreview
from c2c_hf.core.messages import C2CError
from c2c_hf.project import Project
from c2c_hf.project.exporting import FORMATS
from c2c_hf.project.results import saved_fit_id
from c2c_hf.publish.files import content, files_in, size

_FOR_VISITORS = ("onnx", "web", "links")


def show(call: Call) -> str:
    preview = call.session.push_preview
    pushed = preview.pushed if preview and _is_current(call, preview.fit_id) else None
    return call.render(
        "ship",
        unapplied=call.project.review.unapplied(),
        formats=_formats(call),
        download=_download(call),
        preview=preview if pushed else None,
        cards={kind: content(files["README.md"]).decode() for kind, files in pushed.files.items()} if pushed else {},
    )


def export(call: Call) -> None:
    format, small, session = call.text("format"), bool(call.text("small")) and not call.host.hosted, call.session
    if format not in _formats(call):
        raise C2CError(f"There is no download {format!r} here.")
    name = f"{Path(call.host.title).name}-{format}"

    def work(project: Project) -> None:
        session.forget_download()
        fit_id = saved_fit_id(project.folder)
        with tempfile.TemporaryDirectory(prefix="c2c-export-") as scratch:
            exported = project.export(Path(scratch, name), format, small=small)
            kept = tempfile.TemporaryDirectory(prefix="c2c-download-", ignore_cleanup_errors=True)
            path = Path(kept.name, f"{name}.zip")
            with zipfile.ZipFile(path, "w") as archive:  # Weights and parquet hardly compress.
                for inside, file in files_in(exported.folder, prefix=f"{name}/").items():
                    archive.write(str(file), inside)
            summary = exported.summary.replace(str(exported.folder), name)
        session.download = Download(fit_id, kept, path, summary, exported.warnings)

    session.start(jobs.EXPORT, work)


def download(call: Call) -> Response:
    ready = _download(call)
    return FileResponse(ready.path, filename=ready.path.name) if ready else Response(status_code=404)


def preview_push(call: Call) -> None:
    if call.host.hosted:
        raise C2CError("Nothing can be pushed from here; install c2c-hf for that.")
    repo, session = call.text("repo"), call.session

    def work(project: Project) -> None:
        fit_id, pushed = saved_fit_id(project.folder), project.push_to_hub(repo, dry_run=True)
        sizes = {kind: {name: size(file) for name, file in files.items()} for kind, files in pushed.files.items()}
        session.push_preview = PushPreview(fit_id, repo, pushed, sizes)

    session.start(jobs.PREVIEW, work)


def _formats(call: Call) -> list[str]:
    return [each for each in FORMATS if each in _FOR_VISITORS or not call.host.hosted]


def _download(call: Call) -> Download | None:
    ready = call.session.download
    return ready if ready and _is_current(call, ready.fit_id) else None


def _is_current(call: Call, fit_id: str | None) -> bool:
    return fit_id == saved_fit_id(call.project.folder) and not call.project.review.unapplied()
