"""A backbone's own centre crop beside the whole picture: held-out accuracy on web pictures, and on wide ones.

    python benchmarks/crop.py DATA --cache FEATURES

DATA holds cats/web, cattle/web, sea/web and junk. A wide picture is three squares: a sea animal at one end, and two
pictures of junk. The cleaner, with the default backbone, first takes out copies and pictures that are off topic.
"""

import argparse
import io
from dataclasses import replace
from pathlib import Path

import accuracy
import numpy as np
from PIL import Image

from c2c_hf.core.pictures import Picture
from c2c_hf.embed import Backbone
from c2c_hf.fit import Tuning, fit

FOLDS, REPEATS = 5, 3


def on_topic(folder, suffix):
    case = accuracy.load([folder], [folder], suffix)
    examples = case.examples()
    reasons = fit(replace(examples, features=[replace(examples.features[0], view=None)]), Tuning()).verdicts.reasons
    return examples.take(np.flatnonzero(np.isin(reasons, ["", "looks like another class"])))


def widened(examples):
    generator, junk = np.random.default_rng(0), accuracy.junk()
    examples = examples.take(generator.permutation(len(examples.labels))[:200])

    def wide(picture):
        parts, image = [picture, *generator.choice(junk, 2)], Image.new("RGB", (672, 224))
        for place, part in enumerate(parts if generator.random() < 0.5 else parts[::-1]):
            image.paste(part.open().resize((224, 224)), (224 * place, 0))
        image.save(file := io.BytesIO(), "JPEG")
        return Picture.of(file.getvalue())

    return replace(examples, pictures=list(map(wide, examples.pictures)))


def held_out_hits(examples, crop):
    features = Backbone.open(options.backbone, crop=crop).features(examples.pictures, exact=False, cache=options.cache)
    examples = replace(examples, features=[replace(features, view=None)], pictures=None)
    generator, hits = np.random.default_rng(0), np.zeros(len(examples.labels))
    splits = [generator.permutation(len(hits)) % FOLDS == np.arange(FOLDS)[:, None] for _ in range(REPEATS)]
    for held in np.vstack(splits):
        fitted = fit(examples.take(np.flatnonzero(~held)), Tuning(), novelty=False)
        hits[held] += fitted.logits([features.take(np.flatnonzero(held))]).argmax(axis=1) == examples.labels[held]
    return hits / REPEATS


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", type=Path, required=True, help="a folder for features")
    parser.add_argument("--backbone", default="facebook/dinov2-small")
    options = accuracy.options = parser.parse_args()
    accuracy.header("Pictures", "Number", "Centre crop", "Whole picture", "Standard error of the difference")
    for title, examples in {
        "cats": on_topic("cats/web", "cat"),
        "cattle": on_topic("cattle/web", "breed India"),
        "sea, 3:1": widened(on_topic("sea/web", "")),
    }.items():
        cropped, whole = (held_out_hits(examples, crop) for crop in (True, False))
        accuracy.line(title, len(whole), cropped.mean(), whole.mean(), (whole - cropped).std() / len(whole) ** 0.5)
