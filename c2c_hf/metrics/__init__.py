"""Metrics as plain numpy functions. `c2c_hf.metrics.modules` offers the same ones as `evaluate` modules."""

from c2c_hf.metrics.accuracy import accuracy_report, confusion_matrix, hits, per_class_accuracy
from c2c_hf.metrics.continual import (
    average_incremental_accuracy,
    backward_transfer,
    forgetting,
    incremental_accuracies,
)

__all__ = [
    "accuracy_report",
    "average_incremental_accuracy",
    "backward_transfer",
    "confusion_matrix",
    "forgetting",
    "hits",
    "incremental_accuracies",
    "per_class_accuracy",
]
