"""What the text side of a backbone is asked, and which class names it knows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from c2c_hf.core.classlist import class_key
from c2c_hf.core.examples import TextEncoder
from c2c_hf.core.vectors import unit
from c2c_hf.stats.matrix import FeatureMatrix, aligned_vectors

# In logits. Made-up words reach neither, and nearly every real name one.
_KNOWN = 1.5
_TELLING = 2.5


def prompt(name: str, suffix: str) -> str:
    return class_key(f"a photo of a {name} {suffix}")


def prompt_pairs(names: Sequence[str], suffixes: Sequence[str]) -> tuple[list[str], list[str]]:
    """The names and suffixes of all that a `ZeroShotScorer` asks about these classes."""
    return [*names, *[""] * len(names), ""], [*suffixes, *suffixes, ""]


def class_vectors(text: TextEncoder, names: Sequence[str], suffixes: Sequence[str]) -> np.ndarray:
    """For each class, a row that turns a unit picture vector into its zero-shot logit."""
    prompts = [prompt(name, suffix) for name, suffix in zip(names, suffixes, strict=True)]
    distinct, places = np.unique(prompts, return_inverse=True)
    return (text.scale * text.encode(distinct.tolist())).astype(np.float32)[places]


@dataclass(frozen=True)
class ZeroShotScorer:
    """Three prompts for each class: "a photo of a bengal cat", "a photo of a cat" and "a photo of a".

    A logit alone says little, as it moves with a picture's style and quality. The gain of one prompt over the next
    says whether the added words describe the picture.
    """

    matrix: FeatureMatrix
    backbone: int
    named: np.ndarray
    kind: np.ndarray
    blank: np.ndarray

    @classmethod
    def of(cls, matrix: FeatureMatrix) -> "ZeroShotScorer | None":
        """From the first backbone that reads text; one that a head can use as a prior comes before one it cannot."""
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

    def known(self, kept: np.ndarray) -> np.ndarray:
        """For each class, whether its name describes most of its kept pictures. With none, the name is all there is.

        On poor pictures every name gains little, but a known one still gains more on its own than on the others.
        """
        known, sample = np.ones(self.matrix.classes, bool), self.matrix.sample(kept, 256, least=1)
        for label in range(self.matrix.classes):
            members = self.matrix.of_class(label)
            if len(some := members[kept[members]][:256]):
                gain, others = np.median(self.gains(label, some)), sample[self.matrix.labels[sample] != label][:256]
                if gain <= _KNOWN:
                    known[label] = gain > 0 and len(others) and gain - np.median(self.gains(label, others)) > _TELLING
        return known

    def topics(self, known: np.ndarray) -> np.ndarray:
        """Rows that score a picture against the blank prompt: the known names, then the other classes' suffixes."""
        kinds = {suffix: label for label, suffix in enumerate(self.matrix.suffixes) if suffix and not known[label]}
        return np.vstack([self.named[known], self.kind[list(kinds.values())]]) - self.blank
