"""Review: a class's kept or dropped pictures, to keep, drop or move, one at a time or many."""

from typing import TypedDict

from starlette.responses import RedirectResponse, Response

from c2c_hf.app import jobs
from c2c_hf.app.markup import Call
from c2c_hf.core.messages import C2CError, counted, listed
from c2c_hf.project.review import Reviewed

_A_PAGE = 48
_MOST_CHIPS = 12


class _View(TypedDict):
    names: list[str]
    label: str
    status: str
    like: str  # The hash of the picture whose look-alikes come first, if any.
    counts: dict[str, int]
    unapplied: int


def show(call: Call) -> str | Response:
    view, rows = _view(call)
    page = call.page_of(call.project.review.by_likeness(rows, view["like"]) if view["like"] else rows, _A_PAGE)
    if key := call.text("at"):
        # Decisions take pictures out of the list's front, so the next page is found by its first picture.
        start = next((index for index, row in enumerate(page.all) if row["key"] == key), page.start)
        return RedirectResponse(call.link(at=None, start=start))
    return call.render("review", **view, page=page, as_chips=len(view["names"]) <= _MOST_CHIPS)


def decide(call: Call) -> str:
    """Answers with the page's cards as they now are. They stay in their places, so that a slip can be undone."""
    review, action = call.project.review, call.text("action")
    seen_in = {key: label for key, _, label in (each.partition(" ") for each in call.values.getlist("picture"))}
    if not seen_in:
        raise C2CError("Select some pictures first.")
    with call.session.idle():
        gone = review.decide(seen_in, action, call.text("to") if action == "move" else None)
    notice = ""
    if gone:
        where = listed(sorted({row["label"] for row in gone}))
        notice = f"{counted(len(gone), 'picture')} had been moved to {where} meanwhile, and stayed there."
    rows = review.find(call.values.getlist("shown") or list(seen_in))
    return call.render("decided", **_view(call)[0], rows=rows, notice=notice)


def forget(call: Call) -> None:
    hashes = [key.partition("-")[2] for key in call.text("pictures").split()]
    call.session.start(jobs.REMOVE, lambda project: project.forget(hashes))


def retrain(call: Call) -> None:
    call.session.start(jobs.RETRAIN, lambda project: project.retrain(full=bool(call.text("full"))))


def _view(call: Call) -> tuple[_View, list[Reviewed]]:
    """What the address asks for, and its pictures. A class that has gone gives way to the first."""
    names, review = call.project.classes, call.project.review
    label = call.text("class") if call.text("class") in names else next(iter(names), "")
    status = "dropped" if call.text("show") == "dropped" else "kept"
    arranged = review.arranged(label) if names else {"kept": [], "dropped": []}
    known = any(row["hash"] == call.text("like") for rows in arranged.values() for row in rows)
    view = _View(
        names=names,
        label=label,
        status=status,
        like=call.text("like") if known else "",
        counts={each: len(rows) for each, rows in arranged.items()},
        unapplied=review.unapplied(),
    )
    return view, arranged[status]
