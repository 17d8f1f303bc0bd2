"""Made-up examples whose truth is known."""

import io
from dataclasses import replace

import numpy as np
from PIL import Image

from c2c_hf.core.examples import Examples, Features
from c2c_hf.core.pictures import Picture


def blobs(classes=3, per_class=20, *, width=16, spread=0.5, seed=0):
    """A Gaussian cloud for each class. The centres depend on neither the seed nor the number of classes."""
    labels = np.repeat(np.arange(classes), per_class)
    centres = np.random.default_rng(1234).normal(size=(classes, width))
    vectors = centres[labels] + spread * np.random.default_rng(seed).normal(size=(len(labels), width))
    names, nobody = [f"class {label}" for label in range(classes)], np.zeros(len(labels), bool)
    return Examples(names, [""] * classes, labels, [Features(vectors.astype(np.float32))], nobody, nobody)


def with_wrong_labels(examples, rows):
    labels = examples.labels.copy()
    labels[rows] = (labels[rows] + 1) % len(examples.names)
    return replace(examples, labels=labels)


def with_labelled(examples, rows):
    mask = np.zeros(len(examples.labels), bool)
    mask[rows] = True
    return replace(examples, trusted=mask, labelled=mask)


def with_pictures(examples, seed=0):
    """A speckled picture for each row: red, green or blue, by its class."""
    generator, pictures = np.random.default_rng(seed), []
    for label in examples.labels:
        pixels = generator.integers(0, 80, (40, 40, 3), np.uint8)
        pixels[..., label % 3] += 150
        Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
        pictures.append(Picture.of(file.getvalue()))
    return replace(examples, pictures=pictures)


def accuracy(fitted, examples):
    return (fitted.logits(examples.features, examples.pictures).argmax(axis=1) == examples.labels).mean()
