"""What the scripts read, a project or any labelled picture set, and how several processes embed it."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from accelerate import Accelerator

from c2c_hf.config import Settings
from c2c_hf.core.classlist import class_key
from c2c_hf.core.examples import Examples, Features
from c2c_hf.core.messages import C2CError
from c2c_hf.core.pictures import Picture
from c2c_hf.embed import Backbone
from c2c_hf.project.folder import Folder
from c2c_hf.project.rows import Rows
from c2c_hf.project.training import candidate_rows, model_classes
from c2c_hf.readers.labelled import read_labelled


@dataclass(frozen=True)
class Source:
    examples: Examples  # With pictures, and no features yet.
    settings: Settings = field(default_factory=Settings)
    cache: Path = Path("c2c-features")
    unreadable: Sequence[str] = ()


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", help="a project, class folders, a parquet file, or a dataset's folder or Hub id")
    parser.add_argument("--split", default="train")
    parser.add_argument("--label-column")
    parser.add_argument("--backbone", action="append", help="repeatable; by default the project's, or our default")
    parser.add_argument("--cache", type=Path, help="for features; by default the project's, or ./c2c-features")


def read_source(options: argparse.Namespace) -> Source:
    folder = Folder(Path(options.source))
    source = _project(folder) if folder.manifest.is_file() else read_set(options.source, options.split, options)
    settings = source.settings.updated(Settings(backbone=options.backbone))
    return replace(source, settings=settings, cache=options.cache or source.cache)


def read_set(source: str, split: str | None, options: argparse.Namespace) -> Source:
    found = read_labelled(source, split=split, label_column=options.label_column)
    return Source(_examples(found.names, found.pictures), unreadable=found.unreadable)


def with_labelled(examples: Examples, own: Examples) -> Examples:
    """Add the user's own pictures."""
    names = [part.names[label] for part in (examples, own) for label in part.labels]
    both = _examples(names, [*(examples.pictures or ()), *(own.pictures or ())])
    added, suffixes = np.ones(len(own.labels), bool), dict(zip(examples.names, examples.suffixes, strict=True))
    return replace(
        both,
        suffixes=[suffixes.get(name, "") for name in both.names],
        trusted=np.concatenate([examples.trusted, added]),
        labelled=np.concatenate([examples.labelled, added]),
    )


def embed(examples: Examples, backbone: Backbone, cache: Path, accelerator: Accelerator) -> Features:
    """Each process embeds its share into the cache, which all must reach, and then reads every row."""
    pictures = examples.pictures or ()
    distinct = list({picture.hash: picture for picture in pictures}.values())
    backbone.warm(distinct[accelerator.process_index :: accelerator.num_processes], cache=cache)
    accelerator.wait_for_everyone()
    return backbone.features(pictures, exact=False, cache=cache)


def _project(folder: Folder) -> Source:
    with folder.reading() as store:
        if not (classes := model_classes(store, Rows(store).standing()[0])):
            raise C2CError(f"{folder.root} has no pictures yet: run `c2c learn` first.")
        return Source(candidate_rows(store, classes).examples(folder.pictures), store.state.settings, folder.features)


def _examples(names: Sequence[str], pictures: Sequence[Picture]) -> Examples:
    spelling = {class_key(name): name for name in reversed(dict.fromkeys(names))}  # The first one wins.
    label = {key: index for index, key in enumerate(sorted(spelling))}
    labels, nobody = np.array([label[class_key(name)] for name in names]), np.zeros(len(names), bool)
    return Examples([spelling[key] for key in label], [""] * len(label), labels, [], nobody, nobody, pictures)
