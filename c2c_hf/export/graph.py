"""A whole classifier as one ONNX graph: resizing, every backbone, the head and "none of these"."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from c2c_hf.core.messages import C2CError
from c2c_hf.core.predictors import Layers
from c2c_hf.embed.architectures import LONGEST_RATIO, Preprocessing
from c2c_hf.embed.encoder import WEIGHTS
from c2c_hf.embed.graph.builder import Graph, Value, floats, integers
from c2c_hf.embed.graph.vision import add_vision
from c2c_hf.embed.storage import tensor_names
from c2c_hf.model import Classifier
from c2c_hf.stats.ood import OodDetector

_MOST_WEIGHTS = 1_900_000_000  # At a byte each. An ONNX file holds less than 2 GiB.
_MOST_FLOATS = 100_000  # A larger matrix of the head is stored in bytes, as the backbones' are.


def why_no_graph(model: Classifier) -> str | None:
    """A sentence that says why this model cannot be written in ONNX, if it cannot."""
    if not isinstance(model.head, Layers):
        return "The head knn has no ONNX form, because it searches the stored pictures."
    for backbone in model.backbones:
        if not backbone.encoder.is_native:
            return f"The backbone {backbone.id} has no ONNX form; SigLIP, CLIP, DINOv2 and ViT have."
    if sum(backbone.encoder.weight_bytes for backbone in model.backbones) // 4 > _MOST_WEIGHTS:
        return "The backbones are too large for an ONNX file, which holds 2 GB."
    return None


def onnx_model(model: Classifier, *, fast: bool = False) -> bytes:
    """The content of model.onnx. Nearly all weights take a byte each, and the backbones compute in integers.

    With `fast` the weights are signed, for which x86 has quicker instructions. That costs one of their 8 bits.
    """
    if reason := why_no_graph(model):
        raise C2CError(reason)
    assert isinstance(model.head, Layers)
    graph = Graph(compact=True, unsigned=not fast)
    image = graph.input("image", np.uint8, ["height", "width", 3])
    vectors, aligned = [], []
    for encoder in (backbone.encoder for backbone in model.backbones):
        preprocessing = Preprocessing.of(encoder.processor)
        assert preprocessing is not None
        row = add_vision(graph, encoder, add_resizing(graph, image, preprocessing), int8=True, bits=7 if fast else 8)
        vectors.append(_sliced(graph, row, 0, encoder.width))
        # Only CLIP's row goes on, with a second embedding that is aligned with text.
        has_second = "visual_projection.weight" in encoder.read(lambda folder: tensor_names(folder / WEIGHTS))
        aligned.append(_sliced(graph, row, encoder.width, np.iinfo(np.int32).max) if has_second else vectors[-1])
    scores = add_head(graph, model.head, aligned if model.head.aligned else vectors)
    graph.output("scores", scores, np.float32, [len(model.labels)])
    unknown = (
        add_detector(graph, model.novelty, vectors, aligned) if model.novelty else graph.constant(np.array([False]))
    )
    graph.output("unknown", unknown, np.bool_, [1])
    return graph.model().SerializeToString()


def add_resizing(graph: Graph, image: Value, preprocessing: Preprocessing) -> Value:
    """`Preprocessing.pixels`, for bytes of the shape [height, width, 3]."""
    op, size = graph.op, graph.constant(integers(preprocessing.resize, preprocessing.resize))
    if preprocessing.keep_ratio:
        shape = op("Shape", image, end=2)
        shorter = op("ReduceMin", shape)
        excess = op("Max", op("Sub", shape, op("Mul", shorter, integers(LONGEST_RATIO))), integers(0))
        margin = op("Div", excess, integers(2))
        image = op("Slice", image, margin, op("Sub", shape, margin))
        size = op("Div", op("Mul", op("Shape", image, end=2), size), shorter)
    planes = op("Unsqueeze", op("Transpose", image, perm=[2, 0, 1]), integers(0))
    # These attributes give Pillow's filters. Cubic stands in for its rarer ones, such as Lanczos.
    mode = "linear" if preprocessing.resample == Image.Resampling.BILINEAR else "cubic"
    sizes = op("Concat", integers(1, 3), size, axis=0)
    planes = op("Resize", planes, "", "", sizes, mode=mode, antialias=1, cubic_coeff_a=-0.5, exclude_outside=1)
    corner = op("Div", op("Sub", size, integers(preprocessing.side)), integers(2))
    planes = op("Slice", planes, corner, op("Add", corner, integers(preprocessing.side)), integers(2, 3))
    planes = op("Reshape", planes, integers(3, preprocessing.side, preprocessing.side))
    return op("Transpose", planes, perm=[1, 2, 0])


def add_head(graph: Graph, head: Layers, features: Sequence[Value]) -> Value:
    """Each label's probability, from a row of each backbone."""
    x = graph.op("Concat", *features, axis=1)
    for index, (weight, bias) in enumerate(head.layers):
        x = graph.op("Add", _product(graph, graph.op("Relu", x) if index else x, weight), floats(bias))
    return graph.op("Reshape", graph.op("Softmax", x), integers(-1))


def add_detector(graph: Graph, detector: OodDetector, vectors: Sequence[Value], aligned: Sequence[Value]) -> Value:
    """`OodDetector.is_unknown`, from a row of each backbone."""
    op = graph.op

    def all_below(values: Value, least: float) -> Value:
        return op("Less", op("ReduceMax", values, integers(1), keepdims=0), floats(least))

    x = op("Mul", op("Concat", *vectors, axis=1), floats(detector.scale))
    unrelated = all_below(_product(graph, op("LpNormalization", x), detector.centres), detector.least_cosine)
    t = op("LpNormalization", aligned[detector.text_backbone])
    if detector.topics.size:
        unrelated = op("And", unrelated, all_below(_product(graph, t, detector.topics), detector.least_topic))
    if not detector.weight.size:
        return unrelated
    matches = op("Add", _product(graph, x, detector.weight), floats(detector.bias))
    if not detector.gains.size:
        return op("Or", unrelated, all_below(matches, detector.least_match))
    gains = _product(graph, t, detector.gains)
    unmatched = all_below(op("Add", matches, op("Mul", gains, floats(0.5))), detector.least_match)
    return op("Or", unrelated, op("And", unmatched, all_below(gains, detector.least_gain)))


def _product(graph: Graph, x: Value, weight: np.ndarray) -> Value:
    return graph.op("Gemm", x, graph.matrix(weight) if weight.size > _MOST_FLOATS else floats(weight), transB=1)


def _sliced(graph: Graph, row: Value, start: int, end: int) -> Value:
    return graph.op("Slice", row, integers(start), integers(end), integers(1))
