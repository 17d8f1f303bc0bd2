"""Heads. To add one, write a file like `ncm.py` (closed form) or `mlp.py` (trained) and name it in `HEADS`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from c2c_hf.core.examples import Examples
from c2c_hf.core.predictors import Predictor
from c2c_hf.train.heads.finetune import plan_finetune
from c2c_hf.train.heads.gda import fit_gda
from c2c_hf.train.heads.knn import fit_knn
from c2c_hf.train.heads.linear import plan_linear
from c2c_hf.train.heads.mlp import plan_mlp
from c2c_hf.train.heads.ncm import fit_ncm
from c2c_hf.train.heads.zero_shot import fit_zero_shot
from c2c_hf.train.job import Looped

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
