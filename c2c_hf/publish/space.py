"""Assembles the Space: the Gradio app, or a static page."""

from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from c2c_hf.core.files import json_bytes
from c2c_hf.publish.cards import TAGS, render
from c2c_hf.publish.files import Files, files_in
from c2c_hf.publish.resources import PACKAGE, SHIPPED, resource

PYTHON = "3.11"  # The pins are tested on it. A Space's default, 3.10, is too old for this package.
_PLATFORM = {
    "sys_platform": "linux",
    "platform_system": "Linux",
    "platform_machine": "x86_64",
    "python_version": PYTHON,
}
_CPU_TORCH_INDEX = "https://download.pytorch.org/whl/cpu"  # PyPI's torch for Linux brings gigabytes of CUDA.
# The Hub installs Gradio with its `mcp` extra, which caps pydantic below the tested version.
_LEFT_TO_THE_HUB = ("pydantic", "pydantic-core")


def space_files(repo: str, *, dataset: bool = True) -> Files:
    """The Gradio app. It carries this package's source, so it installs nothing of ours from PyPI."""
    versions = _tested_versions()
    front = _front(
        repo, dataset, sdk="gradio", sdk_version=versions["gradio"], python_version=PYTHON, app_file="app.py"
    )
    pins = [f"{name}=={version}{'+cpu' * (name == 'torch')}" for name, version in versions.items()]
    source = files_in(PACKAGE, prefix=f"{PACKAGE.name}/")
    return {
        **files_in(resource("spaces"), "*.py"),
        **{name: file for name, file in source.items() if SHIPPED not in name},
        **files_in(resource("cards"), "*.md", f"{PACKAGE.name}/{SHIPPED}/cards/"),
        "requirements.txt": "\n".join([f"--extra-index-url {_CPU_TORCH_INDEX}", *pins, ""]).encode(),
        "space.json": json_bytes({"model": repo, "dataset": repo if dataset else None}),
        "README.md": render("space.md", front, repo=repo, dataset=dataset).encode(),
    }


def static_space_files(repo: str, page: Files, *, dataset: bool) -> Files:
    """`page` includes the model, since a page has no token with which to read a private repository."""
    front = _front(repo, dataset, sdk="static", app_file="index.html")
    return {**page, "README.md": render("static_space.md", front, repo=repo).encode()}


def _front(repo: str, dataset: bool, **sdk: str) -> dict[str, object]:
    """The YAML at the top of the card, from which the Hub configures the Space."""
    datasets = [repo] if dataset else None
    return {"title": repo.partition("/")[2], **sdk, "models": [repo], "datasets": datasets, "tags": TAGS}


def _tested_versions() -> dict[str, str]:
    """From constraints.txt, the version of each package that this one needs on a Space, directly or not."""
    lines = resource("constraints.txt").read_text("utf-8").splitlines()
    pins = [Requirement(line) for line in lines if line and not line.startswith("#")]
    tested = {canonicalize_name(pin.name): str(pin.specifier).removeprefix("==") for pin in pins}
    needed = _dependencies("c2c-hf").difference(_LEFT_TO_THE_HUB)
    return {name: version for name, version in tested.items() if name in needed}


def _dependencies(package: str) -> set[str]:
    """As the installed packages declare them. The walk is over pairs of a package and one of its extras, or ""."""
    found, unvisited = set(), {(package, "")}
    while unvisited:
        name, extra = unvisited.pop()
        found.add((name, extra))
        for installed in metadata.distributions(name=name):  # A package for Linux alone may be missing here.
            for needs in map(Requirement, installed.requires or ()):
                if not needs.marker or needs.marker.evaluate(_PLATFORM | {"extra": extra}):
                    unvisited |= {(canonicalize_name(needs.name), each) for each in ("", *needs.extras)} - found
    return {name for name, _ in found}
