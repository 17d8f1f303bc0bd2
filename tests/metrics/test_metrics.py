import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from c2c_hf import metrics

MATRIX = [[0.8], [0.9, 0.7], [0.5, 0.6, 1.0]]
SCORES = [[6, 5, 4, 3, 2, 1], [6, 5, 4, 3, 2, 1], [6, 5, 4, 3, 2, 1], [1, 2, 3, 4, 5, 6]]
LABELS = [0, 0, 4, 0]


def test_accuracy_by_hand():
    assert metrics.accuracy_report(SCORES, LABELS) == pytest.approx(
        {"accuracy": 0.5, "top5_accuracy": 0.75, "mean_class_accuracy": 1 / 3}
    )
    assert metrics.confusion_matrix([[1, 0], [1, 0], [0, 1], [0, 1]], [0, 1, 1, -1]).tolist() == [[1, 0], [1, 1]]


def test_unlearned_classes_and_nan_are_wrong():
    assert metrics.hits([[1, 0], [1, 0], [np.nan, np.nan]], [-1, 2, 0], k=5).tolist() == [False] * 3


@given(st.lists(st.tuples(st.lists(st.integers(0, 2), min_size=3, max_size=3), st.integers(0, 2)), min_size=1))
def test_top_1_is_argmax_even_with_ties(rows):
    scores, labels = map(np.array, zip(*rows, strict=True))
    assert (metrics.hits(scores, labels) == (scores.argmax(axis=1) == labels)).all()


def test_continual_metrics_by_hand():
    assert metrics.average_incremental_accuracy(MATRIX) == pytest.approx((0.8 + 0.8 + 0.7) / 3)
    assert metrics.incremental_accuracies(MATRIX, [10, 30, 60]) == pytest.approx([0.8, 0.75, 0.83])
    assert metrics.forgetting(MATRIX) == pytest.approx((0.4 + 0.1) / 2)
    assert metrics.backward_transfer(MATRIX) == pytest.approx((-0.3 - 0.1) / 2)
    assert metrics.forgetting([[0.5]]) == metrics.backward_transfer([[0.5]]) == 0
    with pytest.raises(ValueError, match="cell for each step"):
        metrics.forgetting([[0.5], [0.5]])


def test_evaluate_modules_work_offline():
    import evaluate

    from c2c_hf.metrics import modules

    assert modules.Accuracy().compute(predictions=SCORES, references=LABELS)["top5_accuracy"] == 0.75
    assert modules.Accuracy().compute(predictions=[0, 1, 1, 0], references=[0, 1, 2, 0])["accuracy"] == 0.75
    combined = evaluate.combine(
        [modules.AverageIncrementalAccuracy(), modules.Forgetting(), modules.BackwardTransfer()]
    )
    assert combined.compute(accuracy_matrix=MATRIX) == pytest.approx(
        {"average_incremental_accuracy": 2.3 / 3, "forgetting": 0.25, "backward_transfer": -0.2}
    )
    stepwise = modules.AverageIncrementalAccuracy()
    for row in MATRIX:
        stepwise.add(accuracy_matrix=row)
    assert stepwise.compute(sizes=[10, 30, 60])["average_incremental_accuracy"] == pytest.approx(2.38 / 3)
