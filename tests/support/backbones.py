"""Fixtures that the tests of embedding and of saved models share."""

import io
from functools import cache

import numpy as np
import pytest
from PIL import Image

from c2c_hf.core.pictures import Picture
from tests.support import models

FAMILIES = ["dinov2", "siglip", "clip", "vit", "resnet"]


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    """A family's name -> its tiny model. Copy one before changing it."""
    return cache(lambda family: getattr(models, f"tiny_{family}")(tmp_path_factory.mktemp(family)))


@pytest.fixture(scope="session")
def pictures():
    return [
        blotches(seed, size) for seed, size in enumerate([(50, 40), (33, 71), (20, 20), (64, 64), (90, 37), (41, 43)])
    ]


def blotches(seed, size=(40, 40)):
    colours = np.random.default_rng(seed).integers(0, 256, (4, 4, 3), np.uint8)
    Image.fromarray(colours).resize(size, Image.Resampling.BICUBIC).save(file := io.BytesIO(), "PNG")
    return Picture.of(file.getvalue())


def cosines(a, b):
    return (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
