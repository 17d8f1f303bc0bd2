"""Try: pictures in, and for each the best scores and the nearest training pictures."""

import secrets
import threading

from starlette.responses import Response

from c2c_hf.app.markup import Call
from c2c_hf.app.session import Photos
from c2c_hf.app.uploads import Tried
from c2c_hf.core.messages import C2CError
from c2c_hf.core.pictures import picture_files, shrink
from c2c_hf.model.classifier import NONE_OF_THESE
from c2c_hf.project.results import saved_fit_id

MOST_TRIED = 48
_TOP = 5
_PREVIEW_SIDE = 640
_predicting = threading.Semaphore(2)


def show(call: Call) -> str:
    """The answers are those of the model that is there now."""
    fit_id = saved_fit_id(call.project.folder)
    model, tried = call.session.model, call.host.uploads.tried(call.token)
    if model and (new := [each for each in tried if not each.answer or each.answer[0] != fit_id]):
        with _predicting:
            rows = model.predict([each.path for each in new], top=_TOP, none_of_these=model.novelty is not None)
        for each, row in zip(new, rows, strict=True):
            each.answer = fit_id, row
    chosen = _chosen(call) or next(iter(tried), None)
    corrects = call.session.has_model or (call.host.extends and not call.project.classes)
    return call.render(
        "try", model=model, tried=tried, chosen=chosen, corrects=corrects, none_of_these=NONE_OF_THESE, most=MOST_TRIED
    )


def add(call: Call) -> None:
    if not (files := picture_files(call.uploaded())):
        raise C2CError("There is no picture among those files.")
    if len(files) > MOST_TRIED:
        raise C2CError(f"Those are {len(files):,} pictures; Try takes up to {MOST_TRIED} at a time.")
    new, uploads = [Tried(secrets.token_hex(8), path) for path in files], call.host.uploads
    uploads.set_tried(call.token, [*new, *uploads.tried(call.token)][:MOST_TRIED])


def correct(call: Call) -> None:
    if not (chosen := _chosen(call)):
        raise C2CError("That picture is no longer here; upload it again.")
    call.session.label(Photos({call.text("class"): [chosen.path]}), extend=not call.session.has_model)


def preview(call: Call) -> Response:
    """The picture as the model reads it, in a format that every browser shows."""
    chosen = _chosen(call)
    return call.jpeg(shrink(chosen.path.read_bytes(), _PREVIEW_SIDE)) if chosen else Response(status_code=404)


def nearest(call: Call) -> str:
    chosen = _chosen(call)
    return call.render("nearest", rows=call.session.nearest(chosen.path) if chosen else [])


def _chosen(call: Call) -> Tried | None:
    return next((each for each in call.host.uploads.tried(call.token) if each.id == call.text("picture")), None)
