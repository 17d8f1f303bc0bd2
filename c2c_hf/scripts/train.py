"""Clean, then train a head or fine-tune: accelerate launch -m c2c_hf.scripts.train SOURCE --out FOLDER

Run it again to resume. Every setting of a fit is an option, such as --head finetune --clean update-drop --epochs 20.
"""

import argparse
import json
import sys
from collections.abc import Sequence
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.tracking import get_available_trackers

from c2c_hf.core.examples import Examples
from c2c_hf.core.files import atomic, write_json
from c2c_hf.core.messages import C2CError
from c2c_hf.embed import Backbone
from c2c_hf.fit import Fit, Tuning, check, fit
from c2c_hf.model import save_model
from c2c_hf.scripts.source import add_options, embed, read_set, read_source, with_labelled
from c2c_hf.train.history import plot_evidence
from c2c_hf.train.selectors import SELECTORS
from c2c_hf.train.task import Runtime

_SETTINGS = [setting.name for setting in fields(Tuning)]


def main(arguments: Sequence[str] | None = None) -> None:
    options = _parser().parse_args(arguments)
    chosen = {name: value for name, value in vars(options).items() if name in _SETTINGS}
    check(Tuning(**chosen))
    accelerator = _accelerator(options)
    source = read_source(options)
    tuning = replace(source.settings.tuning, **chosen)
    own = read_set(options.labelled, options.split, options) if options.labelled else None
    judge = read_set(options.validation, options.validation_split, options) if options.validation else None
    for line in (line for part in (source, own, judge) if part for line in part.unreadable):
        accelerator.print(f"Left out {line}", file=sys.stderr)
    backbones = [Backbone.open(name) for name in source.settings.backbone]

    def embedded(examples: Examples) -> Examples:
        if tuning.head == "finetune" and len(backbones) == 1 and tuning.clean in ("none", *SELECTORS):
            return examples  # Nothing would read frozen features.
        return replace(examples, features=[embed(examples, each, source.cache, accelerator) for each in backbones])

    examples = embedded(with_labelled(source.examples, own.examples) if own else source.examples)
    if cleaning := source.settings.clean_backbone:
        features = embed(examples, Backbone.open(cleaning), source.cache, accelerator)
        examples = replace(examples, cleaning_features=features)
    accelerator.init_trackers("c2c", {name: value for name, value in asdict(tuning).items() if value is not None})
    fitted = fit(
        examples,
        tuning,
        validation=embedded(judge.examples) if judge else None,
        network=backbones[0].classifier,
        runtime=Runtime(
            accelerator, options.out / "checkpoint.safetensors", [b.encoder.fingerprint for b in backbones]
        ),
    )
    if accelerator.is_main_process:
        _save(options.out, fitted, examples, backbones)
    accelerator.wait_for_everyone()
    accelerator.end_training()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add_options(parser)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--labelled", help="your own pictures, trusted above the source's")
    parser.add_argument("--validation", help="clean pictures for early stopping")
    parser.add_argument("--validation-split", default="validation")
    parser.add_argument("--tracker", action="append", default=[], help="such as tensorboard; none by default")
    for name in _SETTINGS:
        option, usual = "--" + name.replace("_", "-"), getattr(Tuning(), name)
        parser.add_argument(option, type=_value, default=argparse.SUPPRESS, metavar="X", help=f"default: {usual}")
    return parser


def _value(text: str) -> Any:
    """A number, true or false; else the text. `Tuning` checks it."""
    try:
        return json.loads(text)
    except ValueError:
        return text


def _accelerator(options: argparse.Namespace) -> Accelerator:
    for name in set(options.tracker) - set(map(str, get_available_trackers())):  # Accelerate would skip it silently.
        raise C2CError(f"Accelerate finds no tracker {name!r}: check the spelling, or pip install {name}.")
    unused = DistributedDataParallelKwargs(find_unused_parameters=True)  # Such as DINOv2's mask token.
    return Accelerator(
        log_with=options.tracker or None, project_dir=str(options.out / "logs"), kwargs_handlers=[unused]
    )


def _save(out: Path, fitted: Fit, examples: Examples, backbones: Sequence[Backbone]) -> None:
    save_model(out / "model", backbones, fitted.head, fitted.names, novelty=fitted.novelty, tuned=fitted.tuned)
    verdicts = fitted.verdicts
    rows: dict[str, Any] = {
        "hash": [each.hash for each in examples.pictures or ()],
        "label": [fitted.names[n] for n in examples.labels],
    }
    rows |= {"weight": verdicts.weights, "reason": verdicts.reasons, "score": verdicts.scores}
    with atomic(out / "verdicts.parquet") as temporary:
        pq.write_table(pa.table(rows), temporary)
    summary = {
        name: getattr(fitted, name) for name in ("optimiser_steps", "effective_epochs", "chosen_epoch", "warnings")
    }
    history = [epoch.figures() for epoch in fitted.history]
    write_json(out / "training.json", {"settings": asdict(fitted.tuning), **summary, "history": history})
    plot_evidence({fitted.tuning.clean: fitted.history}, out / "plots")
    for warning in fitted.warnings:
        print(warning, file=sys.stderr)
    print(f"Kept {(verdicts.weights > 0).sum():,} of {len(examples.labels):,} pictures. The model is {out / 'model'}.")


if __name__ == "__main__":
    try:
        main()
    except C2CError as error:
        sys.exit(str(error))
