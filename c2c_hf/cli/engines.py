"""The `engines` command: what each engine needs, and whether pictures come from it on this machine."""

import platform
import re
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from c2c_hf import __version__
from c2c_hf.cli import console
from c2c_hf.cli.console import JsonOption, PrivateHostsOption
from c2c_hf.core.messages import C2CError


@dataclass(frozen=True)
class _Diagnosis:
    """What one query to one engine came to. It is meant for a bug report, so it holds nothing private."""

    name: str
    ok: bool  # At least one link gave a picture.
    message: str
    links: int
    pictures: int
    thumbnails: int  # Pictures for which the engine's thumbnail had to stand in.
    reasons: dict[str, int]  # Why the other links gave none.
    version: str
    platform: str


def engines(
    specs: Annotated[list[str] | None, typer.Argument(help="With --try, only these.")] = None,
    try_them: Annotated[
        bool, typer.Option("--try", help="Search, download and decode with each engine that is ready.")
    ] = False,
    allow_private_hosts: PrivateHostsOption = False,
    json: JsonOption = False,
) -> None:
    """List the search engines, and what each needs."""
    from c2c_hf.search import engine_status

    statuses = engine_status()
    if try_them:
        _try(specs or [each.name for each in statuses if each.ready], allow_private_hosts, json)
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


def _try(specs: list[str], allow_private_hosts: bool, json: bool) -> None:
    # One engine after another, since their links share hosts and each download keeps its own count of a host's limit.
    results = [_diagnose(spec, allow_private_hosts) for spec in specs]
    if json:
        console.say_json([asdict(each) for each in results])
    else:
        console.say(f"c2c-hf {results[0].version}, {results[0].platform}\n")
        console.say_table(["engine", "works", "pictures", "thumbnails", "other links", "answer"], map(_row, results))
    if failed := [each.name for each in results if not each.ok]:
        raise C2CError(
            f"No pictures came from {', '.join(failed)}; leave an engine out by naming others with --engine."
        )


def _diagnose(spec: str, allow_private_hosts: bool) -> _Diagnosis:
    from c2c_hf.download import Downloader
    from c2c_hf.gather import fetch_hits
    from c2c_hf.search import try_engine

    trial = try_engine(spec)
    with (
        TemporaryDirectory() as folder,
        Downloader(Path(folder), allow_private_hosts=allow_private_hosts) as downloader,
    ):
        outcomes = list(fetch_hits(trial.hits, downloader))
    pictures = sum(bool(outcome.picture) for outcome in outcomes)
    return _Diagnosis(
        name=re.split(r"[=\s]", trial.name)[0],  # What follows a mistyped name may be a key.
        ok=pictures > 0,
        message=_anonymous(trial.message, spec),
        links=len(outcomes),
        pictures=pictures,
        thumbnails=sum(outcome.from_thumbnail for outcome in outcomes),
        reasons=dict(Counter(outcome.reason for outcome in outcomes if not outcome.picture).most_common()),
        version=__version__,
        platform=f"Python {platform.python_version()}, {platform.system()} {platform.machine()}",
    )


def _anonymous(message: str, spec: str) -> str:
    """Without the user's paths and server, or the address that a block page shows back to them."""
    name, _, argument = spec.partition(":")
    message = re.sub(r"searxng:https?://(?!HOST)\S+", "searxng", message)
    if argument and name.lower() != "searxng":
        for path in (str(Path(argument).expanduser().resolve()), argument):
            message = re.sub(rf"(?<!\w){re.escape(path)}(?!\w)", "PATH", message)
    return re.sub(r"\b\d{1,3}(\.\d{1,3}){3}\b|\b[0-9a-f]{4}(:[0-9a-f]{0,4}){2,7}", "ADDRESS", message)


def _row(result: _Diagnosis) -> tuple[object, ...]:
    share = f"{result.pictures} of {result.links} ({result.pictures / result.links:.0%})" if result.links else "none"
    reasons = "; ".join(f"{reason} ({count})" for reason, count in result.reasons.items())
    return result.name, _yes(result.ok), share, result.thumbnails, reasons, result.message


def _yes(flag: bool) -> str:
    return "yes" if flag else "no"
