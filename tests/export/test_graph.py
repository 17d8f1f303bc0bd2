"""The ONNX file against `Classifier`."""

from dataclasses import replace
from functools import cache

import numpy as np
import onnx
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

from c2c_hf.core.examples import Features
from c2c_hf.core.messages import C2CError
from c2c_hf.core.predictors import Layers
from c2c_hf.embed import Backbone
from c2c_hf.embed.architectures import Preprocessing
from c2c_hf.embed.graph.builder import Graph
from c2c_hf.embed.graph.runtimes import open_session
from c2c_hf.export.graph import add_detector, add_resizing, onnx_model
from c2c_hf.export.onnx_folder import run_onnx
from c2c_hf.fit import Tuning, fit
from c2c_hf.model import Classifier, save_model
from c2c_hf.stats.ood import STRICTNESS, OodDetector
from c2c_hf.train.heads import HEADS
from tests.support.backbones import blotches
from tests.support.examples import blobs, with_pictures


def fitted_model(backbones, head):
    examples = with_pictures(blobs(3, 8))
    examples = replace(examples, features=[each.features(examples.pictures, exact=True) for each in backbones])
    result = fit(examples, Tuning(head=head, clean="none", epochs=3), network=backbones[0].classifier)
    save_model("model", backbones, result.head, result.names, novelty=result.novelty, tuned=result.tuned)
    return Classifier.from_pretrained("model")


def assert_agrees(model):
    pictures = [*with_pictures(blobs(3, 2), seed=1).pictures, *(blotches(seed, (70, 33)) for seed in range(6))]
    file = onnx_model(model)
    onnx.checker.check_model(file, full_check=True)
    scores, unknown = run_onnx(file, pictures)
    expected = model.scores(pictures)
    assert np.ptp(expected, axis=0).max() > 0.01, "the pictures must matter"
    np.testing.assert_allclose(scores, expected, atol=0.1 * np.ptp(expected, axis=0).max())
    levels = (
        model.novelty.familiarity(model.features(pictures)) - STRICTNESS if model.novelty else np.ones(len(pictures))
    )
    clear = abs(levels) > 0.25  # Rounded weights may move a picture across the threshold.
    assert clear.sum() >= 6 and (unknown == (levels < 0))[clear].all()


@pytest.mark.parametrize("head", [head for head in HEADS if head != "knn"])
def test_every_head_but_knn_answers_as_the_classifier_does(head, folders):
    assert_agrees(fitted_model([Backbone.open(folders("siglip"))], head))


@pytest.mark.parametrize(
    ("families", "head", "crop"),
    [("siglip dinov2", "gda", False), ("vit clip", "gda", True), ("clip", "zero-shot", False)],
)
def test_every_backbone_is_inside(families, head, crop, folders):
    assert_agrees(fitted_model([Backbone.open(folders(family), crop=crop) for family in families.split()], head))


def test_a_head_of_many_classes_takes_a_byte_a_weight(folders):
    backbone, random = Backbone.open(folders("dinov2")), np.random.default_rng(0)
    weight = random.normal(size=(5000, backbone.encoder.width)).astype(np.float32) / 2
    model = Classifier(list(map(str, range(5000))), [backbone], Layers([(weight, np.zeros(5000, np.float32))]))
    assert len(onnx_model(model)) < weight.nbytes / 2
    assert_agrees(model)


@pytest.mark.parametrize(("family", "head", "cause"), [("dinov2", "knn", "head knn"), ("resnet", "ncm", "backbone")])
def test_what_has_no_graph_is_refused_with_its_cause(family, head, cause, folders):
    with pytest.raises(C2CError, match=f"{cause}.* has no ONNX form"):
        onnx_model(fitted_model([Backbone.open(folders(family))], head))


@cache
def resizer(preprocessing):
    graph = Graph()
    pixels = add_resizing(graph, graph.input("image", np.uint8, ["height", "width", 3]), preprocessing)
    graph.output("pixels", pixels, np.uint8, [preprocessing.side, preprocessing.side, 3])
    return open_session(graph.model().SerializeToString())


@given(st.integers(1, 400), st.integers(1, 400), st.booleans(), st.sampled_from([2, 3]))
@example(32, 50, False, 3)
@example(3, 3, False, 2)
@example(1, 400, True, 3)
def test_a_picture_of_any_size_is_resized_as_pillow_does(height, width, crop, resample):
    preprocessing = Preprocessing(36 if crop else 32, crop, 32, resample, (), ())
    # Clear of 0 and 255: cubic overshoots, and what is clipped there depends on which axis is resized first.
    image = np.random.default_rng(0).integers(64, 192, (height, width, 3), np.uint8)
    (pixels,) = resizer(preprocessing).run(None, {"image": image})
    np.testing.assert_allclose(pixels.astype(int), preprocessing.pixels(Image.fromarray(image)), atol=2)


@pytest.mark.parametrize("absent", [(), ("topics",), ("topics", "gains"), ("weight", "gains")], ids=str)
def test_each_term_of_none_of_these_is_in_the_graph(absent):
    random = np.random.default_rng(0)

    def drawn(*shape):
        return random.normal(size=shape).astype(np.float32)

    detector = OodDetector(
        drawn(10), drawn(3, 10), 0.8, drawn(2, 5), 1, 0.7, drawn(3, 10), drawn(3), drawn(3, 5), 2, 1.2
    )
    detector = replace(detector, **{name: np.zeros((0, 0), np.float32) for name in absent})
    graph, rows = Graph(), {"first": drawn(300, 4), "second": drawn(300, 6), "aligned": drawn(300, 5)}
    first, second, aligned = (graph.input(name, np.float32, array.shape) for name, array in rows.items())
    graph.output("unknown", add_detector(graph, detector, [first, second], [first, aligned]), np.bool_, [300])
    expected = detector.is_unknown([Features(rows["first"]), Features(rows["second"], aligned=rows["aligned"])])
    assert 0.05 < expected.mean() < 0.95
    assert (open_session(graph.model().SerializeToString()).run(None, rows)[0] == expected).all()
