"""`c2c evaluate` and `c2c app`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from c2c_hf.cli import console
from c2c_hf.cli.console import DEFAULT_PROJECT, JsonOption, ModelOption, PrivateHostsOption, ProjectOption
from c2c_hf.core.messages import C2CError, counted

if TYPE_CHECKING:
    from c2c_hf.report.records import Evaluation

_MOST_CLASSES, _MOST_CONFUSIONS, _MOST_FILES = 40, 5, 20  # In the tables that `evaluate` prints.


def evaluate(
    test: Annotated[str, typer.Argument(help="A folder of class folders, a parquet file or a Hub dataset.")],
    split: Annotated[str | None, typer.Option(metavar="NAME", help="Of a dataset or folder. Default: test.")] = None,
    label_column: Annotated[str | None, typer.Option(metavar="NAME", help="Of a table. Default: label.")] = None,
    model: ModelOption = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a page that shows the mistakes.")] = None,
    project: ProjectOption = DEFAULT_PROJECT,
    json: JsonOption = False,
) -> None:
    """Measure accuracy on labelled pictures, and list the mistakes."""
    with console.opened(project) as opened:
        result = opened.evaluate(test, split=split, label_column=label_column, model=model, html=html)
    console.warn(result["warnings"])
    if json:
        console.say_json(result)
    else:
        _say_details(result)
        console.say(
            f"Accuracy {result['accuracy']:.1%} on {counted(result['pictures'], 'picture')} "
            f"(mean over classes {result['mean_class_accuracy']:.1%})"
        )
        if "stock_accuracy" in result:
            console.say(f"The stock transformers pipeline runs one backbone, and gets {result['stock_accuracy']:.1%}")
        if html:
            console.say(f"Page: {html}")
    if result["unreadable"]:
        raise C2CError(f"{counted(len(result['unreadable']), 'picture')} could not be read and did not count.")


def _say_details(result: "Evaluation") -> None:
    from c2c_hf.report.mistakes import worst_classes, worst_confusions

    def table(title: str, header: list[str], rows: Sequence[Sequence[object]], most: int) -> None:
        if rows:
            console.say(f"{title} ({most} of {len(rows):,}; --json has all):" if len(rows) > most else f"{title}:")
            console.say_table(header, rows[:most])
            console.say("")

    classes = [(name, f"{share:.1%}") for name, share in worst_classes(result)]
    table("Classes, worst first", ["class", "accuracy"], classes, _MOST_CLASSES)
    table("Commonest confusions", ["label", "taken for", "pictures"], worst_confusions(result), _MOST_CONFUSIONS)
    wrong = {"Mistakes, surest first": result["mistakes"], "Labels that look wrong": result["suspect_labels"]}
    for title, mistakes in wrong.items():
        files = [(each["image"], each["label"], each["predicted"], f"{each['score']:.1%}") for each in mistakes]
        table(title, ["image", "label", "taken for", "score"], files, _MOST_FILES)
    if (measured := result.get("none_of_these")) and measured["unlearned_pictures"]:
        levels = [
            (each["strictness"], f"{each['answered']:.1%}", f"{each['turned_away']:.1%}") for each in measured["levels"]
        ]
        header = ["strictness", "learned classes answered", "others turned away"]
        table('"None of these" (the default strictness is 3)', header, levels, len(levels))


def app(
    port: Annotated[
        int | None, typer.Option(metavar="N", help="On 127.0.0.1. Default: the first free from 7860.")
    ] = None,
    allow_private_hosts: PrivateHostsOption = False,
    project: ProjectOption = DEFAULT_PROJECT,
) -> None:
    """Learn, review and try in the browser."""
    from c2c_hf.app import serve

    serve(project, port=port, allow_private_hosts=allow_private_hosts)
