"""Fill the feature cache, a share for each process: accelerate launch -m c2c_hf.scripts.embed SOURCE"""

import argparse
import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from accelerate import Accelerator

from c2c_hf.config import DEFAULT_BACKBONE, PipelineSettings, Settings
from c2c_hf.core.classlist import class_key
from c2c_hf.core.examples import Examples
from c2c_hf.core.messages import C2CError
from c2c_hf.core.options import Option
from c2c_hf.core.pictures import Picture
from c2c_hf.pipeline import Pipeline, examples_of
from c2c_hf.project.folder import Folder
from c2c_hf.project.rows import Rows
from c2c_hf.project.training import candidate_rows, model_classes
from c2c_hf.readers.labelled import read_labelled

# The scripts are given their pictures, so they take every option of the pipeline but those of searching.
_SEARCH_OPTIONS = ("engine", "per_class", "top_k", "licence")
_OPTIONS = {name: option for name, option in PipelineSettings.options().items() if name not in _SEARCH_OPTIONS}


def main(arguments: Sequence[str] | None = None) -> None:
    options = source_parser(__doc__).parse_args(arguments)
    accelerator = Accelerator()
    examples, _, pipeline = open_source(options, accelerator)
    embed_share(examples, pipeline, accelerator)
    for backbone, features in zip(pipeline.backbones, pipeline.features(examples.pictures or ()), strict=True):
        count = len(features.vectors)
        accelerator.print(f"{pipeline.cache} holds the features of {count:,} pictures from {backbone.id}.")
    accelerator.end_training()


def source_parser(description: str | None) -> argparse.ArgumentParser:
    """With the options that both scripts take."""
    parser = argparse.ArgumentParser(description=description, allow_abbrev=False)
    parser.add_argument("source", help="a project, class folders, a parquet file, or a dataset's folder or Hub id")
    parser.add_argument("--split", default="train")
    parser.add_argument("--label-column")
    parser.add_argument("--cache", type=Path, help="for features; by default the project's, or ./c2c-features")
    add_options(parser, _OPTIONS)
    return parser


def add_options(parser: argparse.ArgumentParser, options: Mapping[str, Option[Any, Any]]) -> None:
    """An option that is not typed stays out of the parsed arguments, so that a project's value for it holds."""
    for name, option in options.items():
        parser.add_argument(
            "--" + name.replace("_", "-"),
            action="append" if option.typed == list[str] else "store",
            type=str if option.metavar else _value,
            default=argparse.SUPPRESS,
            metavar=option.metavar or "X",
            help=option.help or f"default: {option.default}",
        )


def open_source(options: argparse.Namespace, accelerator: Accelerator) -> tuple[Examples, Settings, Pipeline]:
    """The source's pictures with no features yet, its settings with the options applied, and their pipeline."""
    folder, given = Folder(Path(options.source)), vars(options)
    chosen = PipelineSettings(**{name: given[name] for name in _OPTIONS if name in given})
    if folder.format():
        # The first to read a project in format 1 migrates it, and the others must not read it meanwhile.
        with accelerator.main_process_first(), folder.reading() as store:
            if not (classes := model_classes(store, Rows(store).standing()[0])):
                raise C2CError(f"{folder.root} has no pictures yet: run `c2c learn` first.")
            examples = candidate_rows(store, classes).examples(folder.pictures)
            settings, cache = store.state.settings.updated(chosen), folder.features
    else:
        examples = read_set(options.source, options.split, options, accelerator)
        settings, cache = Settings(backbone=DEFAULT_BACKBONE).updated(chosen), Path("c2c-features")
    pipeline = Pipeline(settings, folder.store)  # It only embeds, so it opens nothing that needs closing.
    pipeline.cache = options.cache or cache
    return examples, settings, pipeline


def read_set(source: str, split: str | None, options: argparse.Namespace, accelerator: Accelerator) -> Examples:
    found = read_labelled(source, split=split, label_column=options.label_column)
    for line in found.unreadable:
        accelerator.print(f"Left out {line}", file=sys.stderr)
    return named_examples(found.names, found.pictures)


def named_examples(names: Sequence[str], pictures: Sequence[Picture]) -> Examples:
    """From each picture's class name. Of several spellings of one class, the first is used."""
    spelling = {class_key(name): name for name in reversed(dict.fromkeys(names))}
    label = {key: index for index, key in enumerate(sorted(spelling))}
    labels = np.array([label[class_key(name)] for name in names])
    return examples_of([spelling[key] for key in label], [""] * len(label), labels, pictures)


def embed_share(examples: Examples, pipeline: Pipeline, accelerator: Accelerator) -> None:
    """Each process embeds its share into the cache, and waits until the others have. All must reach that folder."""
    distinct = list({picture.hash: picture for picture in examples.pictures or ()}.values())
    pipeline.warm(distinct[accelerator.process_index :: accelerator.num_processes])
    accelerator.wait_for_everyone()


def _value(text: str) -> object:
    """A number, true, false or null; else the text. The option checks it."""
    try:
        return json.loads(text)
    except ValueError:
        return text


if __name__ == "__main__":
    try:
        main()
    except C2CError as error:
        sys.exit(str(error))
