"""The `engines` command: what each engine needs, and whether it works from here."""

from dataclasses import asdict
from typing import Annotated

import typer

from c2c_hf.cli import console
from c2c_hf.cli.console import JsonOption
from c2c_hf.core.messages import C2CError


def engines(
    specs: Annotated[list[str] | None, typer.Argument(help="With --try, only these.")] = None,
    try_them: Annotated[bool, typer.Option("--try", help="Send one query to each engine that is ready.")] = False,
    json: JsonOption = False,
) -> None:
    """List the search engines, and what each needs."""
    from concurrent.futures import ThreadPoolExecutor

    from c2c_hf.search import engine_status, try_engine

    statuses = engine_status()
    if try_them:
        with ThreadPoolExecutor() as pool:
            trials = list(pool.map(try_engine, specs or [each.name for each in statuses if each.ready]))
        if json:
            console.say_json([asdict(trial) for trial in trials])
        else:
            console.say_table(["engine", "works", "answer"], ((t.name, _yes(t.ok), t.message) for t in trials))
        if failed := [trial.name for trial in trials if not trial.ok]:
            raise C2CError(
                f"No pictures came from {', '.join(failed)}; leave an engine out by naming others with --engine."
            )
    elif json:
        console.say_json([asdict(each) for each in statuses])
    else:
        console.say_table(
            ["engine", "ready", "default", "safe search", "filters", "needs"],
            (
                (s.name, _yes(s.ready), _yes(s.default), _yes(s.safe_search), ", ".join(s.filters), s.needs)
                for s in statuses
            ),
        )
        console.say("\n" + "\n".join(each.note for each in statuses if each.note))


def _yes(flag: bool) -> str:
    return "yes" if flag else "no"
