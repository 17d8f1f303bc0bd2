"""What the int8 first look of `predict` changes, on held-out web pictures.

python benchmarks/first_look.py DATA --cache FEATURES

The int8 features are those of a processor without bf16, whichever this one is.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import accuracy
import numpy as np

from c2c_hf.config import QUALITIES
from c2c_hf.core.vectors import softmax
from c2c_hf.fit import Tuning, fit
from c2c_hf.model.first_look import CLOSE_CALL, nearly_tied

HELD_OUT = 250


def row(fitted, rough, exact):
    ours, theirs = fitted.logits(rough), fitted.logits(exact)
    best_two = np.argsort(-theirs, axis=1)[:, :2]
    margins = np.abs(np.diff(np.take_along_axis(ours - theirs, best_two, axis=1)))
    familiarity = np.abs(fitted.novelty.familiarity(rough) - fitted.novelty.familiarity(exact))
    again = nearly_tied(ours, CLOSE_CALL)
    ours[again] = theirs[again]
    scores = np.abs(softmax(ours) - softmax(theirs)).max(axis=1)
    errors = (f"{np.quantile(each, 0.99):.2f}" for each in (margins, familiarity, scores))
    return *errors, again.mean(), (ours.argmax(axis=1) == theirs.argmax(axis=1)).mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", type=Path, required=True, help="a folder for features")
    options = accuracy.options = parser.parse_args()
    print("Errors are 99th percentiles.")
    accuracy.header("Set", "Quality", "Error in logits", "In strictness", "In scores", "Embedded again", "Same label")
    for name in ("cattle", "cats"):
        for quality in ("normal", "fast"):
            case = replace(accuracy.CASES[name](), backbones=QUALITIES[quality])
            held = np.random.default_rng(0).permutation(len(case.labels)) < HELD_OUT
            pictures = accuracy.without(case, ~held).pictures
            with patch("c2c_hf.embed.backends.has_bf16", lambda: False):
                unmerged = (replace(accuracy.opened(each), merge=False) for each in case.backbones)
                rough = [backbone.features(pictures, exact=False, cache=options.cache) for backbone in unmerged]
            fitted = fit(accuracy.without(case, held).examples(), Tuning())
            accuracy.line(name, quality, *row(fitted, rough, case.features(pictures)))
