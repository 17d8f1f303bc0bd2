"""Publishes the results of an experiment, as a dataset repository."""

from pathlib import Path

from c2c_hf.core.errors import C2CError
from c2c_hf.core.files import read_json
from c2c_hf.publish.cards import TAGS, render
from c2c_hf.publish.files import Files
from c2c_hf.publish.hub import Repository, check_push
from c2c_hf.publish.redact import local_places, redacted

_RESULTS = (".json", ".csv", ".md", ".png")


def push_results(folder: Path, repo: str, private: bool = True) -> str:
    """Send the tables and plots at the top of `folder`, never the pictures or caches below it. Returns the URL."""
    check_push(repo)
    if not (folder / "results.json").is_file():
        raise C2CError(f"{folder} has no results.json. Give the --out folder of a finished `c2c run`.")
    results = read_json(folder / "results.json")
    files: Files = {path.name: path for path in sorted(folder.glob("[!.]*")) if path.suffix in _RESULTS}
    files = redacted(files, local_places(results))
    names = [name for name in files if name != "README.md"]
    card = render("results.md", {"tags": TAGS, "viewer": False}, repo=repo, runs=len(results["runs"]), files=names)
    repository = Repository.open("dataset", repo, private)
    repository.create()
    repository.upload(files | {"README.md": card.encode()}, [])
    return repository.url
