"""Learn: names and settings in, and a card for each class that is known."""

import csv
import io
from collections.abc import Callable, Sequence
from typing import Any

import gradio as gr

from c2c_hf.app.markup import panel, render, told
from c2c_hf.app.session import Sessions
from c2c_hf.app.visitors import MOST_CLASSES, MOST_PER_CLASS
from c2c_hf.config import Settings
from c2c_hf.core.messages import C2CError
from c2c_hf.fit import CLEAN_NAMES, HEAD_NAMES
from c2c_hf.project.rows import Rows

_MOST_CARDS = 120
_ON_A_CARD = 4


def split_names(text: str) -> list[str]:
    """By line or comma. Double quotes keep a comma in a name."""
    try:
        lines = list(csv.reader(text.splitlines(), skipinitialspace=True))
    except csv.Error as error:
        raise C2CError(f"Cannot read the names ({error}); write one on each line.") from error
    return [cell.strip() for line in lines for cell in line if cell.strip()]


def join_names(names: Sequence[str]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(names)
    return line.getvalue()


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


# For the fields that hold a list: to the field, and back.
_LISTS: dict[str, tuple[Callable[..., str], Callable[[str], list[str]]]] = {
    "suffix": (join_names, split_names),
    "engine": ("\n".join, _lines),
    "labelled": ("\n".join, lambda text: ["", *_lines(text)]),
    "backbone": ("\n".join, _lines),
}


class LearnTab:
    def __init__(self, sessions: Sessions) -> None:
        self.sessions = sessions
        with gr.Row():
            with gr.Column(scale=1, min_width=320):
                self.names = gr.Textbox(
                    label="Class names",
                    info="One a line, or with commas. You can add more later.",
                    placeholder="bengal\nbombay\nmaine coon",
                    lines=4,
                )
                with gr.Row():
                    self.fields = {
                        "suffix": gr.Textbox(
                            label="Kind of thing", info="A suffix for each search.", placeholder="cat", min_width=120
                        ),
                        "per_class": gr.Number(
                            label="Pictures a class",
                            info=f"Here, at most {MOST_PER_CLASS}." if sessions.hosted else "Empty: as many as help.",
                            placeholder="Automatic",
                            precision=0,
                            min_width=120,
                        ),
                    }
                self.extend = gr.Checkbox(
                    True,
                    label="Keep this model's classes",
                    info="They are learned again from a few of its dataset's links.",
                    visible=sessions.extends,
                )
                self.button = gr.Button("Learn", variant="primary", elem_id="learn")
                if not sessions.hosted:
                    self.fields |= _settings_fields()
            with gr.Column(scale=2, min_width=320):
                self.classes = panel("classes")
        for control in (*self.fields.values(), self.button):
            control.interactive = (
                False  # Until `fill_form` has brought the saved settings, which replace what is there.
            )
        self.started = self.button.click(self._start, [self.names, self.extend, *self.fields.values()])

    def refresh(self, after: Any) -> None:
        after(self._cards, None, self.classes)

    def fill_form(self, after: Any) -> None:
        def fill(request: gr.Request) -> list[Any]:
            with told():
                form = self._form(self.sessions.of(request.session_hash).project.settings)
            return [*(gr.update(value=value, interactive=True) for value in form.values()), gr.update(interactive=True)]

        after(fill, None, [*self.fields.values(), self.button])

    def reset_form(self, after: Any) -> None:
        """What failed stays typed, to be put right."""

        def reset(request: gr.Request) -> Any:
            session = self.sessions.of(request.session_hash)
            if session.job and session.job.report and session.job.report.complete:
                return ["", *self._form(session.project.settings).values()]
            return gr.skip()

        after(reset, None, [self.names, *self.fields.values()])

    def _form(self, settings: Settings) -> dict[str, Any]:
        settings = settings.updated(Settings())  # A new project has yet to choose its backbones.
        form = {name: getattr(settings, name, None) or "" for name in self.fields}
        form |= {name: _LISTS[name][0](form[name]) for name in form.keys() & _LISTS.keys()}
        hosted = min(settings.per_class or MOST_PER_CLASS, MOST_PER_CLASS)
        return form | {"per_class": hosted if self.sessions.hosted else settings.per_class}

    def _start(self, request: gr.Request, text: str | None, extend: bool, *values: Any) -> None:
        """As on the command line, only what differs from the saved settings is given."""
        with told():
            project, names = self.sessions.of(request.session_hash).project, split_names(text or "")
            saved = self._form(project.settings)
            typed = {name: "" if value is None else value for name, value in zip(saved, values, strict=True)}
            if int(typed["per_class"] or 0) < 0:
                raise C2CError("Pictures a class must be 1 or more; leave it empty for the automatic count.")
            typed["per_class"], saved["per_class"] = typed["per_class"] or "auto", saved["per_class"] or "auto"
            options = {name: value for name, value in typed.items() if value != saved[name]}
            options |= {name: _LISTS[name][1](options[name]) for name in options.keys() & _LISTS.keys()}
            if extend and self.sessions.extends and not project.classes:
                options["extend"] = True
            elif not names and not (options and project.classes):
                raise C2CError("Type the name of a class to add." if project.classes else "Type two names or more.")
            self.sessions.learn(request.session_hash, names, options)

    def _cards(self, request: gr.Request) -> str:
        session = self.sessions.of(request.session_hash)
        with told(), session.project.folder.reading() as store:
            classes, summaries = store.state.classes, Rows(store).summaries()
        counts = {}
        for category in classes[-_MOST_CARDS:]:
            kept = [hash for hash, reason in summaries[category.id].tiles if not reason]
            counts[category.name] = {**summaries[category.id].counts, "first": kept[:_ON_A_CARD]}
        hidden = len(classes) - len(counts)
        return render(
            "classes",
            session=session,
            classes=counts,
            hidden=hidden,
            extends=self.sessions.extends,
            most_classes=MOST_CLASSES,
        )


def _settings_fields() -> dict[str, Any]:
    with gr.Accordion("Settings", open=False):
        return {
            "query": gr.Textbox(
                label="Query",
                info="`--query`: other words to search for, when one name finds the wrong thing.",
                placeholder="The name and its kind",
            ),
            "engine": gr.Textbox(
                label="Engines",
                info="`--engine`, one on each line: a name, `searxng:URL`, `folder:PATH` or `table:PATH`.",
                placeholder="The default web engines",
                lines=2,
            ),
            "licence": gr.Textbox(label="Licence", info="`--licence`: open, commercial or cc.", placeholder="Any"),
            "labelled": gr.Textbox(
                label="Your own pictures", info="`--labelled`: a folder of class folders.", placeholder="None"
            ),
            "backbone": gr.Textbox(label="Backbone", info="`--backbone`: a Hub id or a folder."),
            "head": gr.Dropdown(list(HEAD_NAMES), label="Head", info="`--head`", allow_custom_value=True),
            "clean": gr.Dropdown(list(CLEAN_NAMES), label="Cleaning", info="`--clean`", allow_custom_value=True),
        }
