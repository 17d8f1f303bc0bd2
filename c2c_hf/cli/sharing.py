"""`c2c export`, `c2c push` and `c2c rebuild`."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, cast

import typer

from c2c_hf.cli import console
from c2c_hf.cli.console import DEFAULT_PROJECT, JsonOption, PrivateHostsOption, ProjectOption
from c2c_hf.core.messages import C2CError

_FORMATS = "links (a dataset), pictures (for local training), onnx (the model) or web (a page that runs it)."


def export(
    folder: Annotated[Path, typer.Argument(help="A new folder, or an earlier export.")],
    format: Annotated[str, typer.Option("--as", metavar="FORMAT", help=_FORMATS)] = "links",
    small: Annotated[bool, typer.Option("--small", help="Train a small model to imitate the full one.")] = False,
    project: ProjectOption = DEFAULT_PROJECT,
    json: JsonOption = False,
) -> None:
    """Write a part of the project to a folder, for use elsewhere."""
    with console.opened(project) as opened:
        exported = opened.export(folder, format, small=small)
    console.warn(exported.warnings)
    if json:
        console.say_json(asdict(cast(Any, exported)) | {"folder": str(exported.folder)})
    else:
        console.say(exported.summary)
        if format.strip().lower() == "web":
            console.say("To try the page, run this and open http://127.0.0.1:8000")
            console.say(f"  python -m http.server --bind 127.0.0.1 --directory {shlex.quote(str(folder))}")


def push(
    repo: Annotated[str, typer.Argument(metavar="USER/NAME", help="The name of all three on the Hub.")],
    public: Annotated[bool, typer.Option("--public", help="Let everyone see them.")] = False,
    space: Annotated[
        bool, typer.Option(help="Also push a Space: the app, or without a paid plan a static page.")
    ] = True,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the files and sample the pictures.")] = False,
    project: ProjectOption = DEFAULT_PROJECT,
    json: JsonOption = False,
) -> None:
    """Publish the model, its links-only dataset and a Space on the Hugging Face Hub."""
    from c2c_hf.publish.files import size

    with console.opened(project) as opened:
        pushed = opened.push_to_hub(repo, private=not public, dry_run=dry_run, space=space)
    console.warn(pushed.warnings)
    sizes = {kind: {name: size(file) for name, file in files.items()} for kind, files in pushed.files.items()}
    if json:
        facts = {"private": not public, "urls": pushed.urls, "files": sizes, "warnings": pushed.warnings}
        facts |= {"left_out": pushed.left_out, "blanked": pushed.blanked}
        console.say_json(facts | {"refused": pushed.refused, "sheet": pushed.sheet and str(pushed.sheet)})
    elif dry_run:
        listed = [(kind, name, f"{number:,}") for kind, files in sizes.items() for name, number in files.items()]
        console.say_table(["repository", "file", "bytes"], listed)
        console.say(f"Nothing was sent. These would go to {repo}, {'public' if public else 'private'}.")
        if pushed.sheet:
            console.say(f"First look over {pushed.sheet}, and the cards beside it.")
    else:
        for kind, url in pushed.urls.items():
            console.say(f"Pushed the {kind} ({'public' if public else 'private'}): {url}")
    if pushed.refused:
        raise C2CError(pushed.refused)


def rebuild(
    source: Annotated[str, typer.Argument(help="A links-only dataset: a folder, or user/name on the Hub.")],
    backbone: Annotated[list[str] | None, typer.Option(metavar="ID", help="In place of the dataset's.")] = None,
    keep_changed: Annotated[bool, typer.Option("--keep-changed", help="Use pictures that have changed.")] = False,
    allow_private_hosts: PrivateHostsOption = False,
    project: ProjectOption = DEFAULT_PROJECT,
    json: JsonOption = False,
) -> None:
    """Make a new project from a links-only dataset: download, clean and train, with no search."""
    with console.opened(project) as opened:
        rebuilt = opened.rebuild(
            source, allow_private_hosts=allow_private_hosts, backbone=backbone, keep_changed=keep_changed
        )
    console.say_report(rebuilt, json)
