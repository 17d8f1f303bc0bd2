"""Heads. To add one, write a function like those in `closed_form.py` or `trained.py`, and name it in `HEADS`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from c2c_hf.core.examples import Examples
from c2c_hf.core.predictors import Predictor
from c2c_hf.train.heads.closed_form import fit_knn, fit_ncm, fit_zero_shot
from c2c_hf.train.heads.gda import fit_gda
from c2c_hf.train.heads.trained import plan_finetune, plan_linear, plan_mlp
from c2c_hf.train.task import Looped

# The third argument is `FitSettings`, or the head's own extension of it.
ClosedForm = Callable[[Examples, np.ndarray, Any], Predictor]

HEADS: dict[str, ClosedForm | Looped] = {
    "gda": fit_gda,
    "linear": Looped(plan_linear),
    "mlp": Looped(plan_mlp),
    "ncm": fit_ncm,
    "knn": fit_knn,
    "finetune": Looped(plan_finetune),
    "zero-shot": fit_zero_shot,
}
