"""Cleaners: each turns features into a weight, a reason and a score for every row."""

from collections.abc import Callable
from typing import Any

import numpy as np

from c2c_hf.clean.auto import clean_auto
from c2c_hf.clean.cosine_rule import clean_c2c
from c2c_hf.core.examples import Examples, FitSettings, Verdicts


def keep_all(examples: Examples, tuning: FitSettings) -> Verdicts:
    rows = len(examples.labels)
    return Verdicts(np.ones(rows, np.float32), [""] * rows, np.ones(rows, np.float32))


# The second argument is `FitSettings`, or the cleaner's own extension of it.
CLEANERS: dict[str, Callable[[Examples, Any], Verdicts]] = {"auto": clean_auto, "c2c": clean_c2c, "none": keep_all}
