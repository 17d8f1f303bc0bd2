import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from c2c_hf.fit import Tuning
from c2c_hf.train import history, selectors
from c2c_hf.train.networks import Cosine, fold_cosine, smoothed_loss
from c2c_hf.train.settings import OnPlateau, budget_steps, epoch_order


def test_the_two_releases_swap_the_epochs_in_the_score():
    newer, older = np.log([0.5, 0.5]), np.log([0.25, 0.75])
    journal = (math.log(4) + math.log(4 / 3)) / 2
    assert selectors.probability_cross_entropy(newer, older, "journal") == pytest.approx(journal)
    assert selectors.probability_cross_entropy(newer, older, "conference") == pytest.approx(math.log(2))


@pytest.mark.parametrize(
    ("settings", "rates"),
    [
        ({}, {1: 0, 2: 0, 3: 0.025, 7: 0.125, 12: 0.25, 99: 0.25}),
        ({"ramp_epochs": 5}, {3: 0.05, 7: 0.25}),
        ({"release": "conference"}, {3: 0, 4: 0.25 / 9, 12: 0.25}),
        ({"release": "conference", "ramp_epochs": 1}, {2: 0, 3: 0.25}),
        ({"drop": False}, {50: 0}),
    ],
)
def test_drop_rate(settings, rates):
    assert {epoch: selectors.drop_rate(epoch, Tuning(**settings)) for epoch in rates} == pytest.approx(rates)


@given(st.lists(st.floats(0, 10), max_size=50), st.integers(0, 99))
def test_the_lowest_scores_are_kept_rounding_down(scores, percent):
    scores = np.array(scores)
    kept = selectors.lowest(scores, percent / 100)
    assert kept.sum() == (100 - percent) * len(scores) // 100
    assert scores[kept].max(initial=0) <= scores[~kept].min(initial=10)


def test_overlap_rate():
    window = [np.array(rows, bool) for rows in ([1, 1, 0, 0], [1, 0, 1, 0], [1, 1, 0, 0])]
    assert history.overlap_rate(window) == 0.5
    assert math.isnan(history.overlap_rate([np.zeros(4, bool)]))


def test_smoothing_puts_omega_on_the_label():
    log_p = torch.tensor([[[0.5, 0.25, 0.25], [0.5, 0.25, 0.25]]]).log()
    loss = smoothed_loss(log_p, torch.tensor([0, 1]), torch.tensor([0.5, 0.8]))
    assert loss[0].tolist() == pytest.approx([1.5 * math.log(2), 1.9 * math.log(2)])


def test_smoothing_is_torchs_with_another_parameter():
    logits, labels = torch.arange(20.0).reshape(4, 5).sin(), torch.tensor([0, 3, 4, 1])
    theirs = torch.nn.functional.cross_entropy(logits, labels, label_smoothing=0.4 * 5 / 4, reduction="none")
    assert torch.allclose(smoothed_loss(logits.log_softmax(1)[None], labels, torch.full((4,), 0.6))[0], theirs)


def test_the_cosine_classifier_and_its_affine_copy():
    network = torch.nn.Sequential(Cosine(2, 2, bias=False))
    network[0].weight.data = torch.tensor([[2.0, 0], [0, -7]])
    x = torch.tensor([[3.0, 4]])
    assert network(x)[0].tolist() == pytest.approx([18, -24])
    fold_cosine(network, x)
    assert type(network[0]) is torch.nn.Linear
    assert network(x)[0].tolist() == pytest.approx([18, -24])


@pytest.mark.parametrize(
    ("budget", "pictures", "steps"),
    [("normal", 5000, 10), ("tight", 5000, 5), ("relaxed", 5000, 40), ("tight", 1100, 1), ("tight", 9, 1), (7, 9, 7)],
)
def test_budget_steps(budget, pictures, steps):
    assert budget_steps(budget, pictures, 512) == steps


@given(st.lists(st.sampled_from([1.0, 0.99995, 0.9, 2.0]), min_size=10, max_size=50))
def test_the_plateau_rule_is_torchs(losses):
    optimiser = torch.optim.SGD([torch.zeros(1, requires_grad=True)], 1.0)
    theirs = torch.optim.lr_scheduler.ReduceLROnPlateau(optimiser, factor=0.1, patience=10)
    ours = OnPlateau()
    for loss in losses:
        theirs.step(loss)
        ours.end_epoch(loss)
    assert ours.factor(0) == pytest.approx(optimiser.param_groups[0]["lr"])


@given(st.lists(st.integers(0, 4), min_size=2, max_size=60))
def test_sampling(labels):
    labels, generator = np.array(labels), np.random.default_rng(0)
    rows = np.arange(1, len(labels))
    assert sorted(epoch_order(rows, labels, "uniform", generator)) == rows.tolist()
    order = epoch_order(rows, labels, "balanced", generator)
    assert len(order) == len(rows) and set(order) <= set(rows)
    present = np.unique(labels[rows])
    assert np.ptp(np.bincount(labels[order], minlength=5)[present]) <= 1
    for label in present:
        assert np.ptp(np.bincount(order, minlength=len(labels))[rows[labels[rows] == label]]) <= 1
