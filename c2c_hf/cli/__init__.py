"""The `c2c` command. Each command imports what it needs when it runs, so that help and usage errors are quick."""

import io
import os
import sys
from typing import Annotated

import typer

from c2c_hf import __version__
from c2c_hf.cli import console, engines, learn, manage, predict, run, serve, sharing, use
from c2c_hf.core.decoding import silence_decoder_warnings
from c2c_hf.core.messages import C2CError

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for _command in (
    *(learn.learn, predict.predict, use.evaluate, learn.demo, use.app, serve.serve),
    *(manage.label, manage.forget),
    *(
        manage.classes,
        manage.rename,
        manage.merge,
        manage.remove,
        manage.decide,
        manage.retrain,
        manage.adapt,
        manage.refresh,
    ),
    *(engines.engines, sharing.export, sharing.push, sharing.rebuild, run.run),
):
    app.command()(_command)


def _version(asked: bool) -> None:
    if asked:
        console.say(f"c2c-hf {__version__}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"]})
def _c2c(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Type class names, get an image classifier. Start with `c2c demo`."""


def main() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    silence_decoder_warnings()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # A class name may not fit the terminal's encoding.
    try:
        app(prog_name="c2c")
    except C2CError as error:
        _fail(str(error))
    except OSError as error:
        place = f" at {error.filename}" if error.filename else ""
        _fail(f"{error.strerror or error}{place}. Put that right and run the same command again; it will carry on.")


def _fail(message: str) -> None:
    console.note(f"error: {' '.join(message.split())}")
    sys.exit(1)
