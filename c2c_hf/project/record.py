"""A project as plain data: for its report, its cards and what it publishes."""

from collections.abc import Sequence
from dataclasses import asdict

from c2c_hf import __version__
from c2c_hf.project.folder import Folder
from c2c_hf.project.rows import join
from c2c_hf.project.state import Row, State
from c2c_hf.publish import model_card
from c2c_hf.report.confusion import most_confused
from c2c_hf.report.summary import Report, count_rows

CARD = "README.md"


def record(state: State, rows: Sequence[Row]) -> Row:
    classes = count_rows([category.name for category in state.classes], rows)
    for category in state.classes:
        classes[category.name]["searches"] = [asdict(search) for search in category.searches]
    return {
        "settings": asdict(state.settings),
        "classes": classes,
        "steps": history(state),
        "evaluation": state.evaluation,
        "stock": state.fit.get("stock", False),
        "warnings": state.fit.get("warnings", []),
        "confusion": state.fit.get("confusion", []),
        "version": __version__,
    }


def history(state: State) -> list[Row]:
    names = {category.id: category.name for category in state.classes}
    return [
        {name: step.get(name) for name in ("step", "date", "held_out_accuracy", "test_accuracy")}
        | {"classes": [names[id] for id in step["class_ids"] if id in names]}
        for step in state.steps
    ]


def card(state: State) -> str:
    rows = join(state)
    return model_card(record(state, rows), rows)


def report(folder: Folder, state: State, warnings: Sequence[str] = (), failures: Sequence[str] = ()) -> Report:
    return Report(
        classes=count_rows([category.name for category in state.classes], join(state)),
        warnings=list(dict.fromkeys([*warnings, *state.fit.get("warnings", []), *failures])),
        confused=[dict(pair) for pair in most_confused(state.fit.get("confusion", []))],
        model=str(folder.model),
        contact_sheet=str(folder.sheet),
        failures=list(failures),
    )
