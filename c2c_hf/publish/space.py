"""Assembles the Space. It carries this package's source, so it installs nothing of ours from PyPI."""

from importlib import metadata

from c2c_hf.core.files import json_bytes
from c2c_hf.publish.cards import TAGS, render
from c2c_hf.publish.files import Files, files_in
from c2c_hf.publish.resources import PACKAGE, SHIPPED, resource

PYTHON = "3.12"  # A Space's default, 3.10, is too old for this package.


def space_files(repo: str, *, dataset: bool = True) -> Files:
    front = {
        "title": repo.partition("/")[2],
        "sdk": "gradio",
        "sdk_version": metadata.version("gradio"),
        "python_version": PYTHON,
        "app_file": "app.py",
        "models": [repo],
        "datasets": [repo] if dataset else None,
        "tags": TAGS,
    }
    source = files_in(PACKAGE, prefix=f"{PACKAGE.name}/")
    return {
        **files_in(resource("spaces"), "*.py"),
        **{name: file for name, file in source.items() if SHIPPED not in name},
        **files_in(resource("cards"), "*.md", f"{PACKAGE.name}/{SHIPPED}/cards/"),
        "requirements.txt": _requirements().encode(),
        "space.json": json_bytes({"model": repo, "dataset": repo if dataset else None}),
        "README.md": render("space.md", front, repo=repo, dataset=dataset).encode(),
    }


def _requirements() -> str:
    return "".join(f"{line}\n" for line in metadata.requires("c2c-hf") or () if "extra ==" not in line)
