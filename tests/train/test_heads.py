"""The contract that every head in `HEADS` must meet, and what is particular to some."""

import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load, save

from c2c_hf.clean import CLEANERS
from c2c_hf.core.examples import Features, TextEncoder
from c2c_hf.core.messages import C2CError
from c2c_hf.core.predictors import Neighbours, from_arrays, to_arrays
from c2c_hf.fit import Tuning, check, fit
from c2c_hf.train.heads import HEADS
from tests.support.examples import accuracy, blobs, with_labelled, with_pictures
from tests.train.networks import colour_network

QUICK = partial(Tuning, clean="none", epochs=8, batch_size=4, learning_rate=0.001)


def examples_for(head, classes=3, seed=0):
    examples = blobs(classes, seed=seed)
    if head != "zero-shot":
        return with_pictures(examples, seed) if head == "finetune" else examples
    centres = blobs(classes, 1, spread=0).features[0].vectors
    centres /= np.linalg.norm(centres, axis=1, keepdims=True)

    def encode(prompts):
        return centres[[next((n for n in range(classes) if f"class {n}" in prompt), 0) for prompt in prompts]]

    return replace(examples, features=[Features(examples.features[0].vectors, TextEncoder(encode, 20.0, 0.0))])


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize(("clean", "classes"), [("none", 3), ("update-drop", 2)])
def test_a_head_learns_repeats_itself_and_can_be_saved(head, clean, classes):
    examples, test = with_labelled(examples_for(head, classes), [0, 25]), examples_for(head, classes, seed=1)
    first, second = (fit(examples, QUICK(head=head, clean=clean), network=colour_network) for _ in range(2))
    assert accuracy(first, test) >= 0.95
    logits = first.logits(test.features, test.pictures)
    assert logits.shape == (20 * classes, classes)
    assert np.array_equal(logits, second.logits(test.features, test.pictures))
    loaded = from_arrays(load(save(to_arrays(first.head))))
    assert first.tuned or np.allclose(loaded.logits(test.features), logits, atol=1e-4)


@pytest.mark.parametrize("head", HEADS)
def test_a_head_takes_one_class_with_one_picture(head):
    examples = examples_for(head, 1)
    rows = np.arange(1)
    one = replace(
        examples, labels=rows, features=[examples.features[0].take(rows)], trusted=rows > 0, labelled=rows > 0
    )
    fitted = fit(one, QUICK(head=head, epochs=1), network=colour_network)
    assert np.isfinite(fitted.logits(examples.features, examples.pictures)).all()


@pytest.mark.parametrize("head", ["linear", "mlp", "ncm", "knn"])
def test_dropped_rows_do_not_reach_a_head(head, monkeypatch):
    examples = blobs()
    verdicts = CLEANERS["none"](examples, Tuning())
    monkeypatch.setitem(CLEANERS, "odd", lambda *_: replace(verdicts, weights=np.arange(60.0) % 2))
    spoilt = examples.features[0].vectors.copy()
    spoilt[::2] = -spoilt[::2]
    fits = [
        fit(replace(examples, features=f), QUICK(head=head, clean="odd"))
        for f in (examples.features, [Features(spoilt)])
    ]
    assert np.allclose(*(fitted.logits(examples.features) for fitted in fits), atol=1e-5)


def test_when_cleaning_drops_everything_only_the_names_can_serve(monkeypatch):
    examples = examples_for("zero-shot")
    nothing = replace(CLEANERS["none"](examples, Tuning()), weights=np.zeros(60), warnings=["All are alike."])
    monkeypatch.setitem(CLEANERS, "all", lambda *_: nothing)
    assert accuracy(fit(examples, Tuning(clean="all")), examples) >= 0.95
    with pytest.raises(C2CError, match="All are alike"):
        fit(examples, Tuning(head="ncm", clean="all"))


def test_a_labelled_picture_weighs_more():
    examples = replace(blobs(2, 2, width=2), features=[Features(np.float32([[1, 0], [0, 1], [-1, 0], [-1, 0]]))])
    weight, _ = fit(with_labelled(examples, [0]), QUICK(head="ncm")).head.layers[0]
    assert weight[0, 0] / weight[0, 1] == pytest.approx(0.8 / 0.5)


def test_neighbours_vote_and_rank():
    angles = np.array([0.1, 0.2, 0.3, 1.0, 2.0])
    vectors = np.float32([np.cos(angles), np.sin(angles)]).T.copy()
    head = Neighbours(vectors, np.array([0, 1, 1, 3, 2]), np.ones(5, np.float32), 5)
    query = [Features(np.float32([[9, 0]]))]
    assert np.argsort(-head.logits(query)[0]).tolist() == [0, 1, 3, 2, 4]
    assert np.argsort(-replace(head, k=3).logits(query)[0]).tolist() == [1, 0, 3, 2, 4]
    assert replace(head, k=99, weights=np.float32([3, 1, 1, 1, 1])).logits(query).argmax() == 0


def test_the_mlp_has_the_papers_shape():
    head = fit(blobs(), QUICK(head="mlp", epochs=1)).head
    assert [weight.shape for weight, _ in head.layers] == [(512, 16), (256, 512), (3, 256)]


def test_the_default_fit_imports_no_heavy_library():
    code = (
        "import sys; from c2c_hf.fit import fit, Tuning; from tests.support.examples import blobs;"
        "fit(blobs(), Tuning()); assert not {'torch', 'accelerate', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[2])


@pytest.mark.parametrize(
    "setting",
    [
        {"head": "liner"},
        {"clean": "sud"},
        {"budget": "loose"},
        {"budget": 0},
        {"budget": True},
        {"sampling": "fair"},
        {"epochs": 2.5},
        {"drop_rate": 1},
        {"omega": float("nan")},
        {"learning_rate": "fast"},
        {"seed": -1},
    ],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(C2CError, match=next(iter(setting))):
        check(Tuning(**setting))


def test_fine_tuning_needs_pictures():
    with pytest.raises(C2CError, match="pictures"):
        fit(blobs(), QUICK(head="finetune"), network=colour_network)
