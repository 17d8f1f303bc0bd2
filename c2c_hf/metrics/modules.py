"""The metrics as `evaluate` modules. Unlike `evaluate.load`, they need no network; they work in `evaluate.combine`."""

from collections.abc import Sequence

import evaluate
import numpy as np
from datasets import Features, List, Value

from c2c_hf import metrics
from c2c_hf.metrics import Matrix


class Accuracy(evaluate.Metric):
    """Top-1, top-5 and mean over classes. `predictions` holds a row of scores a picture, or (no top-5) a label."""

    def _info(self) -> evaluate.MetricInfo:
        forms = (List(Value("float64")), Value("int64"))
        features = [Features(predictions=form, references=Value("int64")) for form in forms]
        return evaluate.MetricInfo(description=self.__doc__, citation="", features=features)

    def _compute(self, predictions: Sequence, references: Sequence[int]) -> dict[str, float]:
        scores = np.asarray(predictions)
        if scores.ndim == 2:
            return metrics.accuracy_report(scores, references)
        report = metrics.accuracy_report(scores[:, None] == np.arange(scores.max() + 1), references)
        del report["top5_accuracy"]
        return report


class _OfMatrix(evaluate.Metric):
    """`add(accuracy_matrix=row)` after each step, or `compute(accuracy_matrix=rows)` at the end."""

    def _info(self) -> evaluate.MetricInfo:
        features = Features(accuracy_matrix=List(Value("float64")))
        return evaluate.MetricInfo(description=self.__doc__, citation="", features=features)


class AverageIncrementalAccuracy(_OfMatrix):
    """Mean over steps of the accuracy on all test pictures so far. `sizes` counts each step's test pictures."""

    def _compute(self, accuracy_matrix: Matrix, sizes: Sequence[int] | None = None) -> dict[str, float]:
        return {"average_incremental_accuracy": metrics.average_incremental_accuracy(accuracy_matrix, sizes)}


class Forgetting(_OfMatrix):
    """Mean drop from each earlier step's best accuracy to its last."""

    def _compute(self, accuracy_matrix: Matrix) -> dict[str, float]:
        return {"forgetting": metrics.forgetting(accuracy_matrix)}


class BackwardTransfer(_OfMatrix):
    """Mean change in each earlier step's accuracy since it was learned."""

    def _compute(self, accuracy_matrix: Matrix) -> dict[str, float]:
        return {"backward_transfer": metrics.backward_transfer(accuracy_matrix)}
