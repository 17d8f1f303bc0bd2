"""Try: a picture in, the top scores and the nearest training pictures out."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gradio as gr

from c2c_hf.app.markup import panel, render, told
from c2c_hf.app.session import Sessions
from c2c_hf.model.classifier import NONE_OF_THESE

_TOP = 5


class TryTab:
    def __init__(self, sessions: Sessions) -> None:
        self.sessions = sessions
        with gr.Row():
            with gr.Column(scale=2, min_width=300):
                # With no mode the file arrives untouched, and is read as `c2c predict` would read it.
                self.image = gr.Image(
                    sources=["upload", "clipboard", "webcam"],
                    type="filepath",
                    image_mode=None,
                    show_label=False,
                    buttons=[],
                    height=430,
                    elem_id="picture",
                )
            with gr.Column(scale=3, min_width=300):
                self.answer = panel("answer")
        self.refresh(self.image.change)

    def refresh(self, after: Any) -> None:
        asked = after(self._answer, self.image, self.answer, trigger_mode="always_last", concurrency_limit=2)
        # Gradio opens the file first, and has no words for one that is no picture.
        asked.failure(lambda: render("answer", error="No answer: that file could not be read."), None, self.answer)

    def _answer(self, path: str | None, request: gr.Request) -> Iterator[str]:
        session = self.sessions.of(request.session_hash)
        with told():
            model = session.model
            if not (model and path):
                yield render("answer", error="", model=model, row=None)
                return
            (row,) = model.predict(Path(path), top=_TOP, none_of_these=model.novelty is not None)
            if "error" in row:
                yield render("answer", error=f"That file could not be read: {row['error']}.")
                return
            shown = {"error": "", "session": session, "row": row, "unknown": row["label"] == NONE_OF_THESE}
            yield render("answer", **shown, nearest=[])
            yield render("answer", **shown, nearest=session.nearest(Path(path)))
