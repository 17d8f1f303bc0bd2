"""What became of each link: JSON lines, appended one by one, so that a kill loses only what was in flight."""

import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from c2c_hf.download.records import Outcome

_NAME = "links.jsonl"


def known_outcomes(folder: Path) -> dict[str, Outcome]:
    """The latest outcome of every link that a Downloader on this folder has tried."""
    outcomes = {}
    with suppress(FileNotFoundError), Path(folder, _NAME).open("rb") as lines:
        for line in lines:
            with suppress(ValueError, TypeError):  # A line torn by a kill or a full disk: its link is fetched again.
                outcome = Outcome(**json.loads(line))
                outcomes[outcome.url] = outcome
    return outcomes


def append(folder: Path, outcome: Outcome) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / _NAME).open("ab") as journal:
        # The line break comes first, so that a torn line cannot swallow the next one.
        journal.write(b"\n" + json.dumps(asdict(outcome)).encode())
