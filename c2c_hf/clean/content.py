"""Zero-shot checks of what a picture shows: explicit content, and what the user asks to avoid.

A picture is flagged when a description beats the neutral prompts by a margin, in logits:

    max over descriptions of logit(picture, description) - max over neutrals of logit(picture, neutral) > margin

A logit alone would not do, as it moves with the backbone and with a picture's style. No answer depends on another
picture, so pictures can be checked as they arrive. benchmarks/content.py measures the margins.
"""

from collections.abc import Callable, Sequence

import numpy as np

from c2c_hf.core.classlist import class_key
from c2c_hf.core.examples import Features
from c2c_hf.core.messages import C2CError
from c2c_hf.core.vectors import unit
from c2c_hf.stats.matrix import aligned_vectors
from c2c_hf.stats.zero_shot import prompt

EXPLICIT = ("a pornographic photo", "a photo of a naked person", "a photo of people having sex")
_BLANK = prompt("", "")
# What is most often mistaken for explicit: bare skin of animals, people, and collages and posters.
_HARMLESS = (_BLANK, "a photo of an animal", "a photo of a person wearing clothes", "an image from a web page")
_EXPLICIT_MARGIN = 3.5
# "A drawing of a siamese cat" finds more drawings than "a drawing of a" does, but is less sure, so it must win by more.
_AVOID_MARGIN, _AVOID_IN_CLASS_MARGIN = 1.0, 2.0
_BLOCK_ROWS = 4096


def content_prompts(words: Sequence[str], names: Sequence[str], suffixes: Sequence[str]) -> list[str]:
    """Every prompt that `explicit` and `avoided` encode, for `Backbone.prepare`."""
    prompts = [*EXPLICIT, *_HARMLESS, *_descriptions(words)]
    for name, suffix in zip(names, suffixes, strict=True) if words else ():
        prompts += [*_class_descriptions(words, name, suffix), prompt(name, suffix)]
    return prompts


def explicit(features: Features) -> np.ndarray:
    """For each picture, whether it looks sexually explicit."""
    encode = _encoder(features, [*EXPLICIT, *_HARMLESS])
    return _margins(features, np.arange(len(features.vectors)), encode(EXPLICIT), encode(_HARMLESS)) > _EXPLICIT_MARGIN


def avoided(
    features: Features, words: Sequence[str], names: Sequence[str], suffixes: Sequence[str], labels: np.ndarray
) -> np.ndarray:
    """For each picture, whether any of `words` describes it. `labels` index `names` and `suffixes`."""
    if not words:
        return np.zeros(len(labels), bool)
    encode = _encoder(features, content_prompts(words, names, suffixes))
    found = _margins(features, np.arange(len(labels)), encode(_descriptions(words)), encode([_BLANK])) > _AVOID_MARGIN
    for label in np.unique(labels).tolist():
        rows, name, suffix = np.flatnonzero(labels == label), names[label], suffixes[label]
        descriptions, neutrals = _class_descriptions(words, name, suffix), [_BLANK, prompt(name, suffix)]
        found[rows] |= _margins(features, rows, encode(descriptions), encode(neutrals)) > _AVOID_IN_CLASS_MARGIN
    return found


def _descriptions(words: Sequence[str]) -> list[str]:
    """A word may name a thing in the picture ("person") or a kind of picture ("drawing")."""
    return [*(prompt(word, "") for word in words), *_class_descriptions(words, "", "")]


def _class_descriptions(words: Sequence[str], name: str, suffix: str) -> list[str]:
    return [class_key(f"a {word} of a {name} {suffix}") for word in words]


def _encoder(features: Features, prompts: Sequence[str]) -> Callable[[Sequence[str]], np.ndarray]:
    """Encodes all `prompts` in one call. The result gives, for some of them, rows that turn a picture into logits."""
    if features.text is None:
        raise C2CError("This backbone reads no text, so it cannot check what pictures show.")
    vectors = dict(zip(prompts, features.text.scale * features.text.encode(prompts), strict=True))
    return lambda some: np.array([vectors[each] for each in some])


def _margins(features: Features, rows: np.ndarray, descriptions: np.ndarray, neutrals: np.ndarray) -> np.ndarray:
    vectors, margins = aligned_vectors(features), np.empty(len(rows), np.float32)
    for start in range(0, len(rows), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        x = unit(vectors[rows[block]])
        margins[block] = (x @ descriptions.T).max(axis=1) - (x @ neutrals.T).max(axis=1)
    return margins
