"""Commands that look after a project's classes and pictures."""

import os
from pathlib import Path
from typing import Annotated

import typer

from c2c_hf.cli import console
from c2c_hf.cli.console import DEFAULT_PROJECT, JsonOption, PrivateHostsOption, ProjectOption
from c2c_hf.core.messages import C2CError, counted


def classes(project: ProjectOption = DEFAULT_PROJECT, json: JsonOption = False) -> None:
    """List the classes."""
    from c2c_hf.report.records import origin

    with console.opened(project) as opened:
        opened.require_learned()
        listed = opened.record()["classes"]
    if json:
        return console.say_json({"classes": listed})
    rows = ((name, each["kept"], origin(each), "; ".join(each["queries"])) for name, each in listed.items())
    console.say_table(["class", "kept", "from", "searched as"], rows)


def rename(old: str, new: str, project: ProjectOption = DEFAULT_PROJECT, json: JsonOption = False) -> None:
    """Give a class another name. It keeps its pictures."""
    with console.opened(project) as opened:
        report = opened.rename(old, new)
    console.say_report(report, json)


def merge(name: str, into: str, project: ProjectOption = DEFAULT_PROJECT, json: JsonOption = False) -> None:
    """Move a class's kept pictures into another class, and forget the first."""
    with console.opened(project) as opened:
        report = opened.merge(name, into)
    console.say_report(report, json)


def remove(names: list[str], project: ProjectOption = DEFAULT_PROJECT, json: JsonOption = False) -> None:
    """Forget classes and their pictures."""
    with console.opened(project) as opened:
        report = opened.remove(names)
    console.say_report(report, json)


def decide(
    action: Annotated[str, typer.Argument(help="keep, drop, move or undo.")],
    name: Annotated[str, typer.Argument(metavar="CLASS", help="The class that the pictures are in.")],
    pictures: Annotated[list[str], typer.Argument(help="Their links, paths or hashes.")],
    to: Annotated[str | None, typer.Option(metavar="CLASS", help="Where to move them.")] = None,
    project: ProjectOption = DEFAULT_PROJECT,
    json: JsonOption = False,
) -> None:
    """Overrule the cleaner on some pictures, and retrain."""
    with console.opened(project) as opened:
        opened.decide(name, pictures, action, to=to)
        report = opened.retrain()
    console.say_report(report, json)


def label(
    name: Annotated[str, typer.Argument(metavar="CLASS", help="Their class. A new one is made, and never searched.")],
    pictures: Annotated[list[str], typer.Argument(help="Files, folders or URLs.")],
    allow_private_hosts: PrivateHostsOption = False,
    project: ProjectOption = DEFAULT_PROJECT,
    json: JsonOption = False,
) -> None:
    """Copy pictures in as your own pictures of a class, and retrain."""
    if os.path.isfile(name) and Path(name).suffix:  # noqa: PTH113  # pathlib's raises on a very long name.
        raise C2CError(f"{name} is a file; name the class first, as in: c2c label CLASS {name}")
    with console.opened(project) as opened:
        report = opened.label(name, pictures, allow_private_hosts=allow_private_hosts)
    console.say_report(report, json)


def forget(
    places: Annotated[list[str], typer.Argument(help="Folders given to --labelled, or pictures given to `label`.")],
    project: ProjectOption = DEFAULT_PROJECT,
    json: JsonOption = False,
) -> None:
    """Take back your own pictures, and retrain. Your files stay."""
    with console.opened(project) as opened:
        report = opened.forget(places)
    console.say_report(report, json)


def retrain(
    full: Annotated[bool, typer.Option("--full", help="Fit on every picture, not only on what changed.")] = False,
    project: ProjectOption = DEFAULT_PROJECT,
    json: JsonOption = False,
) -> None:
    """Bring the model up to date with the project, with no search."""
    with console.opened(project) as opened:
        report = opened.retrain(full=full)
    console.say_report(report, json)


def adapt(
    folder: Annotated[
        str | None, typer.Argument(help="Unlabelled pictures like those that the model will see.")
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Go back to the unadapted model.")] = False,
    project: ProjectOption = DEFAULT_PROJECT,
    json: JsonOption = False,
) -> None:
    """Refine the model with your own unlabelled pictures."""
    if undo == (folder is not None):
        raise C2CError("Give either a folder of pictures or --undo.")
    with console.opened(project) as opened:
        report = opened.adapt(folder)
    console.say_report(report, json)


def refresh(
    allow_private_hosts: PrivateHostsOption = False, project: ProjectOption = DEFAULT_PROJECT, json: JsonOption = False
) -> None:
    """Check the links again, and forget pictures that their owners withdrew."""
    with console.opened(project) as opened:
        result = opened.refresh(allow_private_hosts=allow_private_hosts)
    console.warn(result["warnings"])
    if json:
        console.say_json(result)
    else:
        console.say(f"Checked {counted(result['checked'], 'link')}: {result['withdrawn']:,} withdrawn.")
        if result["withdrawn"]:
            console.say("They have left the project and its model. Export or push again to update what you shared.")
    if result["unchecked"]:
        raise C2CError(f"{counted(result['unchecked'], 'link')} could not be checked, and stayed.")
