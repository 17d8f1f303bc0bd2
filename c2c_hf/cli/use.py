"""`c2c predict`, `c2c evaluate` and `c2c app`."""

from typing import TYPE_CHECKING, Annotated

import typer

from c2c_hf.cli import console
from c2c_hf.cli.console import DEFAULT_PROJECT, JsonOption, PrivateHostsOption, ProjectOption
from c2c_hf.core.messages import C2CError, counted

if TYPE_CHECKING:
    from c2c_hf.model import Prediction


def predict(
    images: Annotated[list[str], typer.Argument(help="Files, folders or URLs.")],
    top: Annotated[int, typer.Option(metavar="N", help="How many labels to give.")] = 1,
    none_of_these: Annotated[
        bool, typer.Option("--none-of-these", help='Answer "none of these" for a picture unlike every class.')
    ] = False,
    model: Annotated[
        str | None, typer.Option(metavar="ID", help="A model folder or Hub id, in place of a project.")
    ] = None,
    allow_private_hosts: PrivateHostsOption = False,
    project: ProjectOption = DEFAULT_PROJECT,
    json: JsonOption = False,
) -> None:
    """Classify pictures."""
    from c2c_hf import Classifier

    with console.opened(project) as opened:
        classifier = Classifier.from_pretrained(model) if model else opened.model
        rows = classifier.predict(
            images,
            top=top,
            none_of_these=none_of_these,
            allow_private_hosts=allow_private_hosts,
            progress=opened.progress,
        )
    answered = [row for row in rows if "error" not in row]
    if json:
        console.say_json(rows)
    elif answered:
        console.say_table(["image", "label", "score"], (line for row in answered for line in _lines(row, top)))
    if failed := [f"{row['image']}: {row['error']}" for row in rows if "error" in row]:
        console.warn(failed if len(failed) > 1 else [])
        raise C2CError(
            failed[0] if len(failed) == 1 else f"{len(failed):,} of {len(rows):,} pictures could not be read."
        )


def _lines(row: "Prediction", top: int) -> list[tuple[str, str, str]]:
    ranked = [("", each["label"], f"{each['score']:.1%}") for each in row["top"]]
    if row["label"] != ranked[0][1]:  # "None of these" has no score of its own.
        return [(row["image"], str(row["label"]), ""), *(ranked if top > 1 else [])]
    return [(row["image"], *ranked[0][1:]), *ranked[1:]]


def evaluate(
    test: Annotated[str, typer.Argument(help="A folder of class folders, a parquet file or a Hub dataset.")],
    split: Annotated[str | None, typer.Option(metavar="NAME", help="Of a dataset or folder. Default: test.")] = None,
    label_column: Annotated[str | None, typer.Option(metavar="NAME", help="Of a table. Default: label.")] = None,
    project: ProjectOption = DEFAULT_PROJECT,
    json: JsonOption = False,
) -> None:
    """Measure accuracy on labelled pictures."""
    with console.opened(project) as opened:
        result = opened.evaluate(test, split=split, label_column=label_column)
    console.warn(result["warnings"])
    if json:
        console.say_json(result)
    else:
        console.say_table(
            ["class", "accuracy"], ((name, f"{share:.1%}") for name, share in result["per_class"].items())
        )
        console.say(
            f"\nAccuracy {result['accuracy']:.1%} on {counted(result['pictures'], 'picture')} "
            f"(mean over classes {result['mean_class_accuracy']:.1%})"
        )
        if "stock_accuracy" in result:
            console.say(f"The stock transformers pipeline runs one backbone, and gets {result['stock_accuracy']:.1%}")
    if result["unreadable"]:
        raise C2CError(f"{counted(len(result['unreadable']), 'picture')} could not be read and did not count.")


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
