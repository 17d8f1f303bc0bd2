"""Cleaners: each turns features into a weight, a reason and a score for every row."""

from collections.abc import Callable

import numpy as np

from c2c_hf.clean.auto import clean_auto
from c2c_hf.clean.cosine_rule import clean_c2c
from c2c_hf.core.examples import Examples, Verdicts
from c2c_hf.core.tuning import Tuning


def keep_all(examples: Examples, tuning: Tuning) -> Verdicts:
    rows = len(examples.labels)
    return Verdicts(np.ones(rows, np.float32), [""] * rows, np.ones(rows, np.float32))


CLEANERS: dict[str, Callable[[Examples, Tuning], Verdicts]] = {"auto": clean_auto, "c2c": clean_c2c, "none": keep_all}
