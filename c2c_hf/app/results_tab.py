"""Results: the estimate, the confusion matrix, and accuracy over the steps."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import gradio as gr

from c2c_hf.app.markup import panel, render, told
from c2c_hf.app.session import Session, Sessions
from c2c_hf.core.messages import C2CError
from c2c_hf.report.confusion import Cell, most_confused
from c2c_hf.report.records import Evaluation

_MOST_IN_MATRIX = 24
_MOST_STEPS = 24
_MOST_LISTED = 60


def matrix(cells: Sequence[Cell]) -> dict[str, Any]:
    """Of many classes, those in the most mistakes. Each row's size still counts all of its pictures."""
    sizes: Counter[str] = Counter()
    mistakes: Counter[str] = Counter()
    for true, said, count in cells:
        sizes[true] += count
        for name in (true, said):
            mistakes[name] += count * (true != said)
    return {
        "names": sorted((name for name, _ in mistakes.most_common(_MOST_IN_MATRIX)), key=str.casefold),
        "classes": len(mistakes),
        "sizes": sizes,
        "counts": {(true, said): count for true, said, count in cells},
        "accuracy": sum(count for true, said, count in cells if true == said) / max(sizes.total(), 1),
        "confused": most_confused(cells),
    }


class ResultsTab:
    def __init__(self, sessions: Sessions) -> None:
        self.sessions = sessions
        self.results = panel("results")
        if not sessions.hosted:
            with gr.Row(elem_id="test-bar"):
                test = gr.Textbox(
                    label="Test set",
                    info="A folder of class folders on this computer, a parquet file or a Hub dataset.",
                )
                button = gr.Button("Evaluate", scale=0, min_width=160)
            busy = gr.on([button.click, test.submit], lambda: gr.Button("Evaluating…", interactive=False), None, button)
            done = busy.then(self._evaluate, test, self.results)
            done.then(lambda: gr.Button("Evaluate", interactive=True), None, button)

    def refresh(self, after: Any) -> None:
        def show(request: gr.Request) -> str:
            with told():
                return _rendered(self.sessions.of(request.session_hash))

        after(show, None, self.results)

    def _evaluate(self, test: str | None, request: gr.Request) -> str:
        session = self.sessions.of(request.session_hash)
        with told():
            if not (test and test.strip()):
                raise C2CError("Type where the test pictures are.")
            return _rendered(session, session.project.evaluate(test.strip()))


def _rendered(session: Session, evaluation: Evaluation | None = None) -> str:
    record = session.project.record()
    evaluation = evaluation or record["evaluation"]
    estimate = record["estimate"]
    accuracies = {name: each["accuracy"] or 0 for name, each in estimate["per_class"].items()} if estimate else {}
    return render(
        "results",
        estimate=estimate,
        why_no_estimate=record["why_no_estimate"],
        next_step=record["next_step"],
        weakest=sorted(record["classes"], key=lambda name: accuracies.get(name, 0))[:_MOST_LISTED],
        more_classes=max(len(record["classes"]) - _MOST_LISTED, 0),
        session=session,
        tested=bool(evaluation),
        warnings=[*(evaluation.get("warnings", []) if evaluation else []), *record["warnings"]],
        matrix=matrix((evaluation or record)["confusion"]),
        steps=record["steps"][-_MOST_STEPS:],
    )
