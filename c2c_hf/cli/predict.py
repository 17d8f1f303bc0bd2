"""`c2c predict`."""

from collections.abc import Iterator
from itertools import islice
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from c2c_hf.cli import console
from c2c_hf.cli.console import (
    DEFAULT_PROJECT,
    JsonOption,
    ModelOption,
    NoneOfTheseOption,
    PrivateHostsOption,
    ProjectOption,
    StrictnessOption,
)
from c2c_hf.core.messages import C2CError

if TYPE_CHECKING:
    from c2c_hf.model import Prediction
    from c2c_hf.model.inbox import Sorted

_TABLE_LINES = 1000  # A table is laid out in memory, so a longer list is printed as several.


def predict(
    images: Annotated[list[str], typer.Argument(help="Files, folders or URLs.")],
    top: Annotated[int, typer.Option(metavar="N", help="How many labels to give.")] = 1,
    none_of_these: NoneOfTheseOption = False,
    strictness: StrictnessOption = None,
    min_score: Annotated[
        float | None, typer.Option(metavar="SCORE", help="Set aside unrelated pictures, and scores below this, as 0.8.")
    ] = None,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a spreadsheet, the least sure first.")] = None,
    sort_into: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Copy each picture to DIR/LABEL/. Nothing is overwritten.")
    ] = None,
    model: ModelOption = None,
    allow_private_hosts: PrivateHostsOption = False,
    project: ProjectOption = DEFAULT_PROJECT,
    json: JsonOption = False,
) -> None:
    """Classify pictures, or sort an inbox."""
    from c2c_hf import Classifier, Project
    from c2c_hf.model.classifier import Question
    from c2c_hf.model.inbox import open_inbox

    question = Question.of(top, none_of_these, strictness, (min_score or 0) if sort_into else min_score)
    classifier = Classifier.from_pretrained(model) if model else Project(project).model
    with open_inbox(images, sort_into, csv) as inbox:
        with console.progress_bars() as progress:
            counts = inbox.run(classifier, question, allow_private_hosts=allow_private_hosts, progress=progress)
        if json:
            _say_json_list(inbox.predictions())
        elif csv or sort_into:
            _say_counts(counts, csv, sort_into)
        else:
            rows = inbox.predictions(least_sure_first=min_score is not None)
            lines = (line for row in rows if "error" not in row for line in _lines(row, top))
            while some := list(islice(lines, _TABLE_LINES)):
                console.say_table(["image", "label", "score"], some)
        failed = (f"{row['image']}: {row['error']}" for row in inbox.predictions() if "error" in row)
        if counts.unreadable == 1:
            raise C2CError(next(failed))
        if counts.unreadable:
            console.warn(failed)
            total = sum(counts.classes.values()) + counts.unsure + counts.unrelated + counts.unreadable
            raise C2CError(f"{counts.unreadable:,} of {total:,} pictures could not be read.")


def _say_json_list(rows: Iterator["Prediction"]) -> None:
    """A row at a time."""
    print("[", end="")
    for index, row in enumerate(rows):
        print("," * bool(index), dumps(row), sep="\n ", end="")
    print("\n]")


def _say_counts(counts: "Sorted", csv: Path | None, folder: Path | None) -> None:
    from c2c_hf.core.classlist import UNRELATED_FOLDER, UNSURE_FOLDER

    groups = [*counts.classes.items(), ("(unsure)", counts.unsure), ("(none of these)", counts.unrelated)]
    if filled := [(name, f"{number:,}") for name, number in groups if number]:
        console.say_table(["label", "pictures"], filled)
        console.say("")
    if csv:
        console.say(f"Spreadsheet: {csv}")
    if folder and filled:
        console.say(f"Copies: {folder}")
    if folder and (counts.unsure or counts.unrelated):
        first = folder / (UNSURE_FOLDER if counts.unsure else UNRELATED_FOLDER)
        console.say(
            f"\nNext: the least sure pictures come first in {first}. Teach it those:\n  c2c label CLASS PICTURES"
        )


def _lines(row: "Prediction", top: int) -> list[tuple[str, str, str]]:
    ranked = [("", each["label"], f"{each['score']:.1%}") for each in row["top"]]
    if row["label"] != ranked[0][1]:  # The score of "none of these" is no probability.
        return [(row["image"], str(row["label"]), ""), *(ranked if top > 1 else [])]
    return [(row["image"], f"{row['label']}{' (unsure)' * row.get('unsure', False)}", ranked[0][2]), *ranked[1:]]
