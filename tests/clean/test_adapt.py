import numpy as np
import pytest

from c2c_hf.adapt import adapt_fit
from c2c_hf.core.messages import C2CError
from c2c_hf.fit import Tuning, fit
from tests.support.examples import accuracy, blobs, with_labelled, with_wrong_labels

WEB = with_labelled(with_wrong_labels(blobs(4, 40, spread=1), [3]), [5])


def elsewhere(seed):
    """The same classes, all moved part of the way from one class to another."""
    examples, x = blobs(4, 60, spread=1, seed=seed), WEB.features[0].vectors
    examples.features[0].vectors[:] += 0.5 * (x[:40].mean(axis=0) - x[40:80].mean(axis=0))
    return examples


def test_adapting_helps_on_other_pictures_of_that_kind():
    before = fit(WEB, Tuning())
    after = adapt_fit(before, WEB, elsewhere(1).features)
    assert accuracy(after, elsewhere(2)) > accuracy(before, elsewhere(2)) + 0.03
    assert after.warnings[-1].startswith("Adapted to 240")


def test_web_pictures_are_reweighed_but_none_is_dropped_or_restored():
    before = fit(WEB, Tuning())
    weights = adapt_fit(before, WEB, elsewhere(1).features).verdicts.weights
    assert np.array_equal(weights > 0, before.verdicts.weights > 0)
    assert weights[3] == 0 and weights[5] == 1 and weights[4:].min() <= 0.5 < weights[4:].max()


@pytest.mark.parametrize(("rows", "why"), [(range(0, 240, 24), "at least 20"), (range(60), "mostly 1 of its 4")])
def test_a_small_or_one_class_folder_changes_nothing(rows, why):
    before = fit(WEB, Tuning())
    after = adapt_fit(before, WEB, [elsewhere(1).features[0].take(np.array(rows))])
    assert after.head is before.head and why in after.warnings[-1]


def test_a_head_that_is_not_affine_is_refused():
    with pytest.raises(C2CError, match="knn"):
        adapt_fit(fit(WEB, Tuning(head="knn")), WEB, WEB.features)
