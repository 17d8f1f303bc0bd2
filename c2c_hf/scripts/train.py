"""Clean, then train a head or fine-tune: accelerate launch -m c2c_hf.scripts.train SOURCE --out FOLDER

Run it again to resume. Every setting of a fit is an option, such as --head finetune --clean update-drop --epochs 20.
"""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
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
from c2c_hf.pipeline import AVOIDED, needs_features, without_empty_classes
from c2c_hf.scripts.embed import add_options, embed_share, named_examples, open_source, read_set, source_parser
from c2c_hf.train.history import plot_evidence
from c2c_hf.train.task import Runtime


def main(arguments: Sequence[str] | None = None) -> None:
    options = _parser().parse_args(arguments)
    chosen = {name: value for name, value in vars(options).items() if name in Tuning.options()}
    check(Tuning(**chosen))  # A mistyped value need not wait for the source to be read.
    accelerator = _accelerator(options)
    everything, settings, pipeline = open_source(options, accelerator)
    tuning = replace(settings.tuning, **chosen)
    check(tuning, given=[name for name, value in chosen.items() if value is not None])
    pipeline.check(tuning)
    if options.labelled:
        everything = _with_labelled(everything, read_set(options.labelled, options.split, options, accelerator))
    validation = options.validation and read_set(options.validation, options.validation_split, options, accelerator)

    if needs_features(tuning) or settings.avoid:
        embed_share(everything, pipeline, accelerator)
    avoided = pipeline.avoided(everything)
    examples = without_empty_classes(everything.take(np.flatnonzero(~avoided))) if avoided.any() else everything
    for name in sorted(set(everything.names) - set(examples.names)):
        accelerator.print(f"Every picture of {name!r} was avoided, so it is not in the model.", file=sys.stderr)
    if needs_features(tuning):
        examples = pipeline.embed(examples)
        if validation:
            embed_share(validation, pipeline, accelerator)
            validation = pipeline.embed(validation)

    accelerator.init_trackers("c2c", {name: value for name, value in asdict(tuning).items() if value is not None})
    fingerprints = [backbone.encoder.fingerprint for backbone in pipeline.backbones]
    runtime = Runtime(accelerator, options.out / "checkpoint.safetensors", fingerprints)
    fitted = fit(
        examples, tuning, validation=validation or None, network=pipeline.backbones[0].classifier, runtime=runtime
    )
    if accelerator.is_main_process:
        _save(options.out, fitted, everything, avoided, pipeline.backbones)
    accelerator.wait_for_everyone()
    accelerator.end_training()


def _parser() -> argparse.ArgumentParser:
    parser = source_parser(__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--labelled", help="your own pictures, trusted above the source's")
    parser.add_argument("--validation", help="clean pictures for early stopping")
    parser.add_argument("--validation-split", default="validation")
    parser.add_argument("--tracker", action="append", default=[], help="such as tensorboard; none by default")
    add_options(parser, Tuning.options())
    return parser


def _with_labelled(examples: Examples, own: Examples) -> Examples:
    names = [part.names[label] for part in (examples, own) for label in part.labels]
    both = named_examples(names, [*(examples.pictures or ()), *(own.pictures or ())])
    added, suffixes = np.ones(len(own.labels), bool), dict(zip(examples.names, examples.suffixes, strict=True))
    return replace(
        both,
        suffixes=[suffixes.get(name, "") for name in both.names],
        trusted=np.concatenate([examples.trusted, added]),
        labelled=np.concatenate([examples.labelled, added]),
    )


def _accelerator(options: argparse.Namespace) -> Accelerator:
    for name in set(options.tracker) - set(map(str, get_available_trackers())):  # Accelerate would skip it silently.
        raise C2CError(f"Accelerate finds no tracker {name!r}: check the spelling, or pip install {name}.")
    unused = DistributedDataParallelKwargs(find_unused_parameters=True)  # DINOv2's mask token gets no gradient.
    return Accelerator(
        log_with=options.tracker or None, project_dir=str(options.out / "logs"), kwargs_handlers=[unused]
    )


def _save(out: Path, fitted: Fit, examples: Examples, avoided: np.ndarray, backbones: Sequence[Backbone]) -> None:
    """`examples` includes the `avoided` rows, which the fit did not see."""
    save_model(
        out / "model",
        backbones,
        fitted.head,
        fitted.names,
        novelty=fitted.novelty,
        tuned=fitted.tuned,
        stock_head=fitted.stock_head,
    )
    verdicts = fitted.verdicts

    def column(judged: Sequence[str] | np.ndarray, if_avoided: str | float) -> np.ndarray:
        values = np.full(len(avoided), if_avoided, judged.dtype if isinstance(judged, np.ndarray) else object)
        values[~avoided] = judged
        return values

    rows = {
        "hash": [picture.hash for picture in examples.pictures or ()],
        "label": [examples.names[label] for label in examples.labels],
        "weight": column(verdicts.weights, 0),
        "reason": column(list(verdicts.reasons), AVOIDED),
        "score": column(verdicts.scores, 0),
    }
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
