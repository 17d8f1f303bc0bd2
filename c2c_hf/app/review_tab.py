"""Review: a class's kept and dropped pictures side by side, each with keep, drop and move."""

from dataclasses import dataclass, field
from typing import Any

import gradio as gr

from c2c_hf.app.markup import panel, render, told
from c2c_hf.app.session import Session, Sessions
from c2c_hf.core.messages import counted
from c2c_hf.report.records import Row

Key = tuple[str, str]  # The class that a picture was found for, which a move does not change, and its hash.

_A_PAGE = {"kept": 24, "dropped": 18}
_MOST_CHIPS = 30


@dataclass
class View:
    """What one browser tab shows. A decision leaves every picture in its place, so that it can be undone."""

    label: str = ""
    page: int = 0
    columns: dict[str, list[Key]] = field(default_factory=lambda: {status: [] for status in _A_PAGE})
    destinations: set[str] = field(default_factory=set)  # The classes to which pictures were moved from this tab.

    @property
    def pages(self) -> int:
        return max(1, *(-(-len(keys) // _A_PAGE[status]) for status, keys in self.columns.items()))


def pictures_of(rows: list[Row]) -> dict[Key, Row]:
    """Of several links to one picture, the row that stands for them."""
    ranked = sorted(rows, key=lambda row: (row["status"] == "kept", row["reason"] != "duplicate"))
    return {(row["found_as"], hash): row for row in ranked if (hash := row["hash"])}


def arrange(pictures: dict[Key, Row], label: str) -> dict[str, list[Key]]:
    """The closest calls first: kept with the lowest score, dropped with the highest. What is settled goes last."""

    def doubt(key: Key) -> tuple[bool, float, Key]:
        row = pictures[key]
        settled = bool(row["decision"] or row["labelled"]) or "duplicate" in row["reason"]
        return settled, (row["score"] or 0) * (1 if row["status"] == "kept" else -1), key

    keys = sorted((key for key, row in pictures.items() if row["label"] == label), key=doubt)
    return {status: [key for key in keys if pictures[key]["status"] == status] for status in _A_PAGE}


class ReviewTab:
    def __init__(self, sessions: Sessions) -> None:
        self.sessions = sessions
        self.view = gr.State(View())
        with gr.Row(elem_id="review-bar"):
            self.chooser = panel("chooser")
            self.button = gr.Button("Retrain", variant="primary", scale=0, min_width=210, elem_id="retrain")
        self.gallery = panel("gallery")
        self._shown = [self.chooser, self.gallery, self.button]
        self.open_on(self.chooser.act)
        # Quick clicks all count, and in their order.
        self.gallery.act(self._act, self.view, self._shown, trigger_mode="multiple", concurrency_limit=1)
        self.retraining = self.button.click(self._retrain)

    def refresh(self, after: Any) -> None:
        after(self._arranged, self.view, self._shown)

    def open_on(self, act: Any) -> None:
        def choose(view: View, event: gr.EventData, request: gr.Request) -> tuple[Any, ...]:
            view.label, view.page = event.to, 0
            return self._arranged(view, request)

        act(choose, self.view, self._shown, trigger_mode="always_last")

    def _arranged(self, view: View, request: gr.Request) -> tuple[Any, ...]:
        session = self.sessions.of(request.session_hash)
        with told():
            if view.label not in (names := session.project.classes):
                view.label = next(iter(names), "")
            pictures = pictures_of(session.project.rows(view.label)) if names else {}
        view.columns = arrange(pictures, view.label)
        return _rendered(session, view, pictures)

    def _act(self, view: View, event: gr.EventData, request: gr.Request) -> tuple[Any, ...]:
        session = self.sessions.of(request.session_hash)
        with told():
            if event.action == "turn":
                view.page = int(event.page)
            else:
                session.decide(event.label, event.hash, event.action, event.to if event.action == "move" else None)
                view.destinations |= {event.to} if event.action == "move" else set()
            # A picture stays in its place after a move or an undo, though its row is now in another class.
            labels = {
                view.label,
                *view.destinations,
                *(found_as for keys in view.columns.values() for found_as, _ in keys),
            }
            rows = [row for label in session.project.classes if label in labels for row in session.project.rows(label)]
            return _rendered(session, view, pictures_of(rows))

    def _retrain(self, request: gr.Request) -> None:
        with told():
            self.sessions.of(request.session_hash).retrain()


def _rendered(session: Session, view: View, pictures: dict[Key, Row]) -> tuple[Any, ...]:
    names = session.project.classes
    view.page = min(max(view.page, 0), view.pages - 1)
    columns = {
        status: [pictures[key] for key in view.columns[status][view.page * size :][:size] if key in pictures]
        for status, size in _A_PAGE.items()
    }
    statuses: list[str] = [row["status"] for row in pictures.values() if row["label"] == view.label]
    counts = {status: statuses.count(status) for status in _A_PAGE}
    changes = f" with {counted(session.unapplied, 'change')}" if session.unapplied else ""
    return (
        render("chooser", names=names, label=view.label, as_chips=len(names) <= _MOST_CHIPS),
        render("gallery", session=session, view=view, names=names, columns=columns, counts=counts),
        gr.Button(f"Retrain{changes}", variant="primary" if changes else "secondary", interactive=bool(names)),
    )
