"""Int8 weights with no calibration pictures.

A few channels of a transformer's tokens are far larger than the rest, which is what usually calls for calibration.
Turning the whole stream by a random rotation (as in QuaRot) spreads them out: after a layer norm every channel is then
close to a standard normal, and one fixed range fits all. The other products are scaled for each token as they run.
"""

import numpy as np

from c2c_hf.embed.architectures import Shape
from c2c_hf.embed.graph.builder import to_int8
from c2c_hf.embed.graph.weights import READERS, WRITERS, Tower


def quantise(weights: Tower, shape: Shape, levels: int) -> Tower:
    """In place. Each weight becomes integers within `levels` of zero, with a scale for each output."""
    turn = weights["rotation"] = rotation(shape.width)
    for index in range(shape.depth):
        for part in READERS + WRITERS:
            name = f"{index}.{part}"
            weight = weights[f"{name}.weight"]
            if part in READERS:
                weight = weight @ turn
            else:
                weight, weights[f"{name}.bias"] = turn.T @ weight, weights[f"{name}.bias"] @ turn
            if index:  # The first layer stays in floats: in SigLIP 2 it would cause most of the error.
                weight, weights[f"{name}.scale"] = to_int8(weight, levels)
            weights[f"{name}.weight"] = weight
    return weights


def rotation(width: int) -> np.ndarray:
    """A fixed random rotation that leaves (1, ..., 1) in place, so a layer norm gives the same before or after it."""
    # RandomState's stream is frozen, so every numpy gives this rotation.
    random = np.random.RandomState(0)
    bases = []
    for _ in range(2):
        basis, triangle = np.linalg.qr(np.column_stack([np.ones(width), random.normal(size=(width, width - 1))]))
        bases.append(basis * np.sign(np.diag(triangle)))
    return (bases[0] @ bases[1].T).astype(np.float32)
