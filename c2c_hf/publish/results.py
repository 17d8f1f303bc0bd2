"""Publishes the results of an experiment, as a dataset repository."""

from collections.abc import Iterable
from pathlib import Path

from c2c_hf.core.files import json_bytes, read_json
from c2c_hf.core.messages import C2CError
from c2c_hf.publish.cards import TAGS, as_text, render
from c2c_hf.publish.files import Files
from c2c_hf.publish.hub import Repository, check_push
from c2c_hf.publish.redact import may_name_a_place, redacted

_DATA, _TABLES, _PLOTS = "results.json", "results.md", ("accuracy.png", "selection-*.png")


def push_results(folder: Path, repo: str, private: bool = True) -> str:
    """Send the figures, tables and plots of a finished `c2c run`, and nothing else in `folder`. Returns the URL."""
    check_push(repo)
    if not (folder / _DATA).is_file():
        raise C2CError(f"{folder} has no {_DATA}. Give the --out folder of a finished `c2c run`.")
    results = read_json(folder / _DATA)
    public = redacted(results)
    files: Files = {_DATA: json_bytes(public)}
    # The tables and plots are labelled with the summary's settings, so they stay here if any of those is private.
    if shown := public["summary"] == results["summary"]:
        files[_TABLES] = _tables(folder, (line for each in (results, *results["runs"]) for line in each["warnings"]))
        files |= {path.name: path for pattern in _PLOTS for path in sorted(folder.glob(pattern))}
    card = render("results.md", {"tags": TAGS, "viewer": False}, repo=repo, runs=len(results["runs"]), shown=shown)
    repository = Repository.open("dataset", repo, private)
    repository.create()
    repository.upload(files | {"README.md": card.encode()}, [_TABLES, *_PLOTS])
    return repository.url


def _tables(folder: Path, warnings: Iterable[str]) -> bytes:
    """`results.md`, without the warnings that may name a path or an address."""
    withheld = {f"- {as_text(line)}" for line in warnings if may_name_a_place(line)}
    lines = (folder / _TABLES).read_text(encoding="utf-8").splitlines()
    return "".join(f"{line}\n" for line in lines if line not in withheld).encode()
