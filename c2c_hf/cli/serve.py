"""`c2c serve`."""

from contextlib import suppress
from typing import Annotated

import typer

from c2c_hf.cli import console
from c2c_hf.cli.console import DEFAULT_PROJECT, ModelOption, NoneOfTheseOption, ProjectOption, StrictnessOption


def serve(
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes a free one.")] = 8000,
    host: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Default: 127.0.0.1. With 0.0.0.0, other machines can ask.")
    ] = None,
    model: ModelOption = None,
    none_of_these: NoneOfTheseOption = False,
    strictness: StrictnessOption = None,
    max_mb: Annotated[int, typer.Option(metavar="N", min=1, help="The largest request, in megabytes.")] = 20,
    max_queue: Annotated[int, typer.Option(metavar="N", min=1, help="The most requests held at once.")] = 64,
    project: ProjectOption = DEFAULT_PROJECT,
) -> None:
    """Classify pictures over HTTP."""
    from c2c_hf.project import Project
    from c2c_hf.server import Limits, LiveModel, address_of, build_app, listen, server_for

    if not model:
        _ = Project(project).model  # It says what a project without a model lacks.
    with listen(host or "127.0.0.1", port) as listener, suppress(KeyboardInterrupt):
        name = model or Project(project).model_path
        live = LiveModel(name, none_of_these=none_of_these, strictness=strictness, log=console.note)
        app = build_app(live, Limits(max_mb, max_queue), loopback_only=not host)
        if host:
            console.warn(["The server has no login: whoever can reach this address can use the model."])
        print(f"The model answers at {address_of(listener)} (Ctrl-C stops it)", flush=True)
        server_for(app).run([listener])
