"""Softly Update-Drop, put to the test.

    python benchmarks/update_drop.py claim CLEAN_FOLDER JUNK_FOLDER [--head finetune]
    python benchmarks/update_drop.py accuracy WEB_FOLDER TEST_FOLDER [--head finetune]

`claim` spoils curated pictures with wrong labels and junk, and asks whether the paper's score tells the three kinds
apart where the loss does not. `accuracy` trains on a real scrape with and without each method and part. It scores the
last epoch, so the test pictures choose nothing. Each prints a Markdown table of means over the seeds.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from c2c_hf.core.classlist import class_key
from c2c_hf.core.examples import Examples
from c2c_hf.core.messages import silent
from c2c_hf.core.pictures import Picture, picture_files
from c2c_hf.embed import Backbone
from c2c_hf.fit import Tuning, fit
from c2c_hf.readers.labelled import read_labelled
from c2c_hf.train.history import overlap_rates, plot_evidence
from c2c_hf.train.selectors import SELECTORS

PLAIN = {"normalise": False, "smooth": False}
METHODS = {
    "no cleaning": {"clean": "update-drop", "drop": False, **PLAIN},  # Recorded, and on the same schedule as the rest.
    "cosine only": {"clean": "update-drop", "drop": False, "smooth": False},
    "cosine and smoothing": {"clean": "update-drop", "drop": False},
    "dropping only": {"clean": "update-drop", **PLAIN},
} | {name: {"clean": name} for name in SELECTORS}
KINDS = CLEAN, WRONG, JUNK = "clean", "mislabelled", "off topic"


def claim(options, backbone, tuning):
    curated = read_labelled(options.train)
    names = sorted(set(curated.names))
    labels = np.array([names.index(name) for name in curated.names])
    generator = np.random.default_rng(tuning.seed)
    count = len(labels) // 5
    wrong = generator.choice(len(labels), count, replace=False)
    labels[wrong] = (labels[wrong] + generator.integers(1, len(names), count)) % len(names)
    junk = [Picture.of(path) for path in generator.permutation(picture_files(options.other))[:count]]
    kinds = np.array([CLEAN] * len(labels) + [JUNK] * len(junk), object)
    kinds[wrong] = WRONG
    labels = np.concatenate([labels, generator.integers(0, len(names), len(junk))])

    examples = as_examples(names, labels, [*curated.pictures, *junk], backbone, options)
    fitted = fit(examples, tuning, network=backbone.classifier, novelty=False)
    # When the drop rate has just reached its height: early enough for the memorisation effect that the paper relies on.
    epoch = fitted.history[min(tuning.ramp_epochs + 1, len(fitted.history) - 1)]
    row = {}
    for measure, values in (("score", epoch.scores), ("loss", epoch.losses)):
        for high, low in ((JUNK, CLEAN), (WRONG, CLEAN), (JUNK, WRONG)):
            row[f"{measure}: {high} > {low}"] = auroc(values[kinds == high], values[kinds == low])
    row |= {f"dropped: {kind}": (fitted.verdicts.weights[kinds == kind] == 0).mean() for kind in KINDS}
    return row, fitted.history, kinds


def accuracy(options, backbone, tuning):
    web, test = read_labelled(options.train), read_labelled(options.other)
    names = sorted({class_key(name) for name in web.names})
    labels, truth = (np.array([names.index(class_key(name)) for name in part.names]) for part in (web, test))
    examples = as_examples(names, labels, web.pictures, backbone, options)
    fitted = fit(examples, tuning, network=backbone.classifier, novelty=False)
    test = as_examples(names, truth, test.pictures, backbone, options)
    right = fitted.logits(test.features, test.pictures).argmax(axis=1) == truth
    row = {
        "test ACA": np.mean([right[truth == label].mean() for label in np.unique(truth)]),
        "training accuracy": fitted.history[-1].accuracy,
        "dropped": (fitted.verdicts.weights == 0).mean(),
        "overlap of 3 epochs": (overlap_rates(fitted.history, 3) or [np.nan])[-1],
    }
    return row, fitted.history, None


def as_examples(names, labels, pictures, backbone, options):
    frozen = options.head != "finetune"
    features = [backbone.features(pictures, exact=True, cache=options.cache, progress=silent)] if frozen else []
    nobody = np.zeros(len(labels), bool)
    return Examples(names, [""] * len(names), labels, features, nobody, nobody, pictures)


def auroc(high, low):
    """The chance that a row of `high` has the larger value."""
    return np.mean((np.sign(high[:, None] - low) + 1) / 2)


def cell(values):
    values = 100 * np.array(values)
    if np.isnan(values).any():
        return ""
    return f"{values.mean():.1f}" + (f" ± {values.std(ddof=1):.1f}" if len(values) > 1 else "")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", choices=["claim", "accuracy"])
    parser.add_argument("train", type=Path)
    parser.add_argument("other", type=Path, help="the junk, or the test pictures")
    parser.add_argument("--backbone", default="facebook/dinov2-small")
    parser.add_argument("--head", default="linear")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--tune", type=json.loads, default={}, help='other settings, as JSON: {"epochs": 20}')
    parser.add_argument("--cache", type=Path, default=Path("c2c-features"))
    parser.add_argument("--plots", type=Path, help="a folder for the first seed's plots")
    options = parser.parse_args()

    backbone, study = Backbone.open(options.backbone), claim if options.study == "claim" else accuracy
    histories = {}
    for method in options.methods:
        tuning = Tuning(head=options.head, **METHODS[method], **options.tune)
        runs = [study(options, backbone, replace(tuning, seed=seed)) for seed in options.seeds]
        first, history, kinds = runs[0]
        if not histories:
            print("| method |", " | ".join(first), "|\n" + "|---" * (len(first) + 1) + "|")
        histories[method] = history
        print(f"| {method} |", " | ".join(cell([row[key] for row, *_ in runs]) for key in first), "|", flush=True)
    if options.plots:
        plot_evidence(histories, options.plots, kinds)


if __name__ == "__main__":
    main()
