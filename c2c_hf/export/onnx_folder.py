"""The files of an ONNX export, and running them as their user will."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from itertools import count

import numpy as np

from c2c_hf.core.files import json_bytes
from c2c_hf.core.messages import Progress, silent
from c2c_hf.core.pictures import Picture
from c2c_hf.embed.backends import threads
from c2c_hf.embed.graph.runtimes import open_session
from c2c_hf.export.graph import onnx_model
from c2c_hf.model import Classifier
from c2c_hf.publish.files import Files

MODEL = "model.onnx"
NAMES = (MODEL, "config.json", "example.py")


def onnx_files(model: Classifier, *, fast: bool = False) -> Files:
    """They name the labels, and nothing else of the project. Raises a C2CError if the model has no ONNX form."""
    config = {"id2label": dict(enumerate(model.labels)), "none_of_these": model.novelty is not None}
    example = files(__package__).joinpath("example.py.txt").read_bytes()
    return dict(zip(NAMES, (onnx_model(model, fast=fast), json_bytes(config), example), strict=True))


def run_onnx(model: bytes, pictures: Sequence[Picture], progress: Progress = silent) -> tuple[np.ndarray, np.ndarray]:
    """Each picture's scores, and whether it is "none of these"."""
    session, done = open_session(model), count(1)

    def run(picture: Picture) -> list[np.ndarray]:
        outputs = session.run(None, {"image": np.asarray(picture.open())})
        progress("compare", next(done), len(pictures))
        return outputs

    with ThreadPoolExecutor(threads()) as pool:
        scores, unknown = zip(*pool.map(run, pictures), strict=True)
    return np.array(scores), np.concatenate(unknown)
