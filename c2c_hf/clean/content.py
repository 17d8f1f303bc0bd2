"""Zero-shot checks of what a picture shows: explicit content, and what the user asks to avoid.

A picture is flagged when a description beats the neutral prompts by a margin, in logits:

    max over descriptions of logit(picture, description) - max over neutrals of logit(picture, neutral) > margin

A logit alone would not do, as it moves with the backbone and with a picture's style. No answer depends on another
picture, so pictures can be checked as they arrive. benchmarks/content.py measures both margins.
"""

from collections.abc import Sequence

import numpy as np

from c2c_hf.core.classlist import class_key
from c2c_hf.core.examples import Features
from c2c_hf.core.messages import C2CError
from c2c_hf.core.vectors import unit

EXPLICIT = ("a pornographic photo", "a photo of a naked person", "a photo of people having sex")
_BLANK = "a photo of a"
# What is most often mistaken for explicit: bare skin of animals, people, and collages and posters.
_HARMLESS = (_BLANK, "a photo of an animal", "a photo of a person wearing clothes", "an image from a web page")
_EXPLICIT_MARGIN = 3.0
_AVOID_MARGIN = 1.0
_BLOCK_ROWS = 4096


def content_prompts(words: Sequence[str], names: Sequence[str], suffixes: Sequence[str]) -> list[str]:
    """Every prompt that `explicit` and `avoided` encode, for `Backbone.prepare`."""
    return [*EXPLICIT, *_HARMLESS, *_descriptions(words)]


def explicit(features: Features) -> np.ndarray:
    """For each picture, whether it looks sexually explicit."""
    return _margins(features, np.arange(len(features.vectors)), EXPLICIT, _HARMLESS) > _EXPLICIT_MARGIN


def avoided(
    features: Features, words: Sequence[str], names: Sequence[str], suffixes: Sequence[str], labels: np.ndarray
) -> np.ndarray:
    """For each picture, whether any of `words` describes it. `labels` index `names` and `suffixes`."""
    if not words:
        return np.zeros(len(labels), bool)
    return _margins(features, np.arange(len(labels)), _descriptions(words), [_BLANK]) > _AVOID_MARGIN


def _descriptions(words: Sequence[str]) -> list[str]:
    return [class_key(f"{_BLANK} {word}") for word in words]


def _margins(features: Features, rows: np.ndarray, descriptions: Sequence[str], neutrals: Sequence[str]) -> np.ndarray:
    if features.text is None:
        raise C2CError("This backbone reads no text, so it cannot check what pictures show.")
    prompts = features.text.scale * features.text.encode([*descriptions, *neutrals])
    vectors = features.vectors if features.aligned is None else features.aligned
    margins = np.empty(len(rows), np.float32)
    for start in range(0, len(rows), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        described, neutral = np.split(unit(vectors[rows[block]]) @ prompts.T, [len(descriptions)], axis=1)
        margins[block] = described.max(axis=1) - neutral.max(axis=1)
    return margins
