"""Zero-shot scores: the prompts that a text encoder is given, and which class names it knows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from c2c_hf.core.classlist import class_key
from c2c_hf.core.examples import TextEncoder
from c2c_hf.core.vectors import unit
from c2c_hf.stats.matrix import FeatureMatrix, aligned_vectors

# In logits. Made-up words reach neither threshold, and nearly every real name reaches one.
_KNOWN = 1.5  # Tuned. A name's median gain on the pictures of its class.
_DISTINCTIVE = 2.5  # Tuned. The same, less its median gain on the pictures of other classes.
_SAMPLE = 256  # A resource bound: rows for each of those medians.


def prompt(name: str, suffix: str) -> str:
    """A name that ends in its suffix, such as "gir cow", does not get it twice."""
    repeats = class_key(name).endswith(f" {class_key(suffix)}")
    return class_key(f"a photo of a {name} {'' if repeats else suffix}")


def prompt_pairs(names: Sequence[str], suffixes: Sequence[str]) -> tuple[list[str], list[str]]:
    """The name and the suffix of every prompt that a `ZeroShotScorer` of these classes encodes."""
    return [*names, *[""] * len(names), ""], [*suffixes, *suffixes, ""]


def class_vectors(text: TextEncoder, names: Sequence[str], suffixes: Sequence[str]) -> np.ndarray:
    """For each class, a row that turns a unit picture vector into its zero-shot logit."""
    prompts = [prompt(name, suffix) for name, suffix in zip(names, suffixes, strict=True)]
    distinct, places = np.unique(prompts, return_inverse=True)
    return (text.scale * text.encode(distinct.tolist())).astype(np.float32)[places]


@dataclass(frozen=True)
class ZeroShotScorer:
    """Scores pictures against three prompts for each class.

    A logit alone says little, as it moves with a picture's style and quality. The gain, which is one prompt's logit
    minus that of a shorter prompt, says whether the added words describe the picture.
    """

    matrix: FeatureMatrix
    backbone: int
    named: np.ndarray  # "a photo of a bengal cat"
    kind: np.ndarray  # "a photo of a cat"
    blank: np.ndarray  # "a photo of a"

    @classmethod
    def of(cls, matrix: FeatureMatrix) -> Self | None:
        """From the first backbone that reads text. One that the head can use as a prior (SigLIP) is preferred."""
        features = matrix.examples.features
        for backbone in sorted(range(len(features)), key=lambda index: features[index].aligned is not None):
            if text := features[backbone].text:
                vectors = class_vectors(text, *prompt_pairs(matrix.names, matrix.suffixes))
                return cls(matrix, backbone, vectors[: matrix.classes], vectors[matrix.classes : -1], vectors[-1])
        return None

    def read(self, chosen: np.ndarray) -> np.ndarray:
        return unit(aligned_vectors(self.matrix.examples.features[self.backbone])[self.matrix.order[chosen]])

    def gains(self, label: int, chosen: np.ndarray) -> np.ndarray:
        """How much better the class's name describes these pictures than its suffix alone."""
        return self.read(chosen) @ (self.named[label] - self.kind[label])

    def known(self, kept: np.ndarray, name: str | None = None) -> np.ndarray:
        """For each class, whether its name describes most of its kept pictures.

        On poor pictures every name gains little, but a known one still gains more on its own class than on the others.
        A class with no kept picture counts as known, since its name is all there is to recognise it by.
        """

        def compute() -> np.ndarray:
            matrix = self.matrix
            known, sample = np.ones(matrix.classes, bool), matrix.sample(kept, _SAMPLE, least=1)
            for label in matrix.changed_classes:
                members = matrix.of_class(label)
                own, others = members[kept[members]][:_SAMPLE], sample[matrix.labels[sample] != label][:_SAMPLE]
                if len(own) and (gain := np.median(self.gains(label, own))) <= _KNOWN:
                    known[label] = (
                        gain > 0 and len(others) and gain - np.median(self.gains(label, others)) > _DISTINCTIVE
                    )
            return known

        return self.matrix.statistics.under(name).per_class("known", compute)

    def topics(self, known: np.ndarray) -> np.ndarray:
        """Rows that give a picture's gain over the blank prompt: the known names, then the other classes' suffixes."""
        kinds = {suffix: label for label, suffix in enumerate(self.matrix.suffixes) if suffix and not known[label]}
        return np.vstack([self.named[known], self.kind[list(kinds.values())]]) - self.blank
