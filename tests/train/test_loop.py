from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from torch.optim.optimizer import register_optimizer_step_post_hook

from c2c_hf.core.messages import C2CError
from c2c_hf.fit import Tuning, fit
from c2c_hf.train.task import Runtime
from tests.support.examples import accuracy, blobs, with_labelled, with_pictures, with_wrong_labels
from tests.train.networks import colour_network

QUICK = partial(Tuning, head="linear", clean="none", batch_size=16, learning_rate=0.001)


def same_head(first, second, tolerance=0.0):
    pairs = zip(first.head.layers, second.head.layers, strict=True)
    return all(np.allclose(a[0], b[0], rtol=0, atol=tolerance) for a, b in pairs)


def test_the_loop_is_ordinary_training():
    examples = blobs()
    layer = torch.nn.Linear(16, 3)
    torch.nn.init.zeros_(layer.weight), torch.nn.init.zeros_(layer.bias)
    optimiser = torch.optim.Adam(layer.parameters(), 1e-3)
    x, y = torch.tensor(examples.features[0].vectors[5:]), torch.tensor(examples.labels[5:])
    for _ in range(20):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(layer(x), y).backward()
        optimiser.step()
    uneven = examples.take(np.arange(5, 60))
    fitted = fit(uneven, Tuning(head="linear", clean="none", epochs=20, sampling="uniform"), novelty=False)
    assert np.allclose(fitted.head.layers[0][0], layer.weight.detach(), atol=1e-6)


@pytest.mark.parametrize(("budget", "steps"), [("tight", 2), ("normal", 4), ("relaxed", 16), (7, 7), ("1", 1)])
def test_a_budget_is_what_the_optimiser_really_takes(budget, steps):
    taken = []
    with register_optimizer_step_post_hook(lambda *_: taken.append(1)):
        fitted = fit(blobs(4, 16), QUICK(budget=budget, accumulate=2))
    assert len(taken) == fitted.optimiser_steps == steps
    assert fitted.effective_epochs == steps / 4


def test_the_first_timestep_sets_the_budget():
    first = fit(blobs(2, 16), QUICK(budget="normal"))
    second = fit(blobs(4, 16), QUICK(budget="normal"), previous=first)
    assert (second.optimiser_steps, second.effective_epochs) == (2, 0.5)
    assert fit(blobs(2, 16), QUICK(budget="normal", budget_pictures=160)).optimiser_steps == 10


@pytest.mark.parametrize("head", ["linear", "mlp", "finetune"])
def test_a_head_carries_on_by_class_name(head):
    two, three = with_pictures(blobs(2)), with_pictures(blobs(3))
    first = fit(two, QUICK(head=head, epochs=3), network=colour_network)
    turned = replace(three, names=["new", "Class_1", "class 0"], labels=2 - three.labels)
    second = fit(turned, QUICK(head=head, budget=1, learning_rate=1e-9), previous=first, network=colour_network)
    before, after = (fitted.logits(two.features, two.pictures) for fitted in (first, second))
    assert np.allclose(after[:, [2, 1]], before, atol=1e-4)


def test_the_seed_alone_decides_and_torchs_own_is_left_alone():
    state = torch.get_rng_state()
    first, other = (fit(blobs(), QUICK(head="mlp", epochs=2, seed=seed)) for seed in (0, 1))
    assert not same_head(first, other)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("batch_norm", "clean", "expected"),
    [(True, "none", ("SGD", 0.1)), (True, "update-drop", ("SGD", 0.01)), (False, "none", ("AdamW", 1e-5))],
)
def test_fine_tuning_suits_its_optimiser_to_the_network(batch_norm, clean, expected):
    def network(classes):
        model, preprocess = colour_network(classes)
        model.body.insert(1, torch.nn.BatchNorm2d(16) if batch_norm else torch.nn.Identity())
        return model, preprocess

    seen = []
    with register_optimizer_step_post_hook(lambda it, *_: seen.append((type(it).__name__, it.param_groups[0]["lr"]))):
        fit(with_pictures(blobs()), Tuning(head="finetune", clean=clean, budget=2), network=network)
    assert seen == [expected, (expected[0], expected[1] / 2)]


def test_accumulating_changes_nothing():
    examples = with_pictures(blobs())
    tuning = QUICK(head="finetune", clean="update-drop", epochs=4, ramp_epochs=1)
    whole, parts = (fit(examples, replace(tuning, accumulate=n), network=colour_network) for n in (1, 3))
    assert same_head(whole, parts, 1e-5)


def test_mixed_precision_trains_in_bf16_and_saves_full_weights():
    saved = dict(AcceleratorState._shared_state)  # Accelerate fixes the precision for the whole process.
    AcceleratorState._shared_state.clear()
    try:
        mixed = fit(blobs(), QUICK(epochs=5), runtime=Runtime(Accelerator(mixed_precision="bf16")))
    finally:
        AcceleratorState._shared_state.clear()
        AcceleratorState._shared_state.update(saved)
    full = fit(blobs(), QUICK(epochs=5))
    assert mixed.head.layers[0][0].dtype == np.float32
    assert same_head(mixed, full, 2e-3) and not same_head(mixed, full)


def test_early_stopping_returns_the_best_epoch():
    contrary = with_wrong_labels(blobs(seed=1), slice(None))  # The more it learns, the worse it does on these.
    tuning = QUICK(head="mlp", learning_rate=1e-5, patience=3, epochs=50)
    fitted = fit(blobs(), tuning, validation=contrary)
    found = [epoch.validation_accuracy for epoch in fitted.history]
    assert len(found) == fitted.chosen_epoch + 3 < 50
    assert accuracy(fitted, contrary) == pytest.approx(max(found)) != found[-1]
    assert fit(blobs(), replace(tuning, early_stop="none", epochs=9), validation=contrary).chosen_epoch == 9


@pytest.mark.parametrize(
    ("settings", "trained_on"),
    [({"clean": "update-drop"}, 57), ({}, 60), ({"early_stop": "labelled"}, 57), ({"early_stop": "web"}, 51)],
)
def test_validation_pictures_are_held_out_but_not_dropped(settings, trained_on):
    fitted = fit(with_labelled(blobs(), np.arange(0, 60, 4)), QUICK(epochs=1, **settings))
    assert fitted.history[0].drawn == trained_on
    assert (fitted.history[0].validation_accuracy is None) == (trained_on == 60)
    assert fitted.verdicts.weights.all()


def test_validation_that_cannot_be_had_is_refused():
    with pytest.raises(C2CError, match="labelled pictures"):
        fit(blobs(), QUICK(early_stop="labelled"))
    with pytest.raises(C2CError, match="class names"):
        fit(blobs(), QUICK(), validation=replace(blobs(), names=["x", "y", "z"]))


def test_divergence_is_an_error_not_a_model():
    with pytest.raises(C2CError, match="learning rate"):
        fit(blobs(), QUICK(head="mlp", learning_rate=1e30))


@pytest.mark.parametrize(("head", "clean"), [("mlp", "update-drop"), ("finetune", "co-teaching")])
def test_an_interrupted_run_resumes_to_the_same_result(head, clean, tmp_path):
    examples, runtime = with_pictures(blobs()), Runtime(checkpoint=tmp_path / "checkpoint.safetensors")
    tuning = QUICK(head=head, clean=clean, epochs=6, ramp_epochs=1)
    run = partial(fit, examples, validation=with_pictures(blobs(seed=1), 1), network=colour_network)
    seen = []

    def interrupt(stage, done, total):
        if done == 14:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(tuning, runtime=runtime, progress=interrupt)
    resumed = run(tuning, runtime=runtime, progress=lambda stage, done, _: stage == "train" and seen.append(done))
    unbroken = run(tuning)
    assert seen[0] == 12 and same_head(resumed, unbroken)
    assert [epoch.figures() for epoch in resumed.history] == [epoch.figures() for epoch in unbroken.history]
    with pytest.raises(C2CError, match="other data or settings"):
        run(replace(tuning, seed=1), runtime=runtime)
    with pytest.raises(C2CError, match="other data or settings"):
        run(tuning, runtime=replace(runtime, backbones=["another"]))
    runtime.checkpoint.write_bytes(b"half")
    with pytest.raises(C2CError, match="damaged"):
        run(tuning, runtime=runtime)
