"""What fitting takes in and gives out. No paths, no project, no torch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from c2c_hf.core.options import Option, Options, number, text, whole
from c2c_hf.core.pictures import Picture
from c2c_hf.core.stored import take

_omega = number("above 0 and at most 1", lambda omega: 0 < omega <= 1)


@dataclass(kw_only=True)
class FitSettings(Options):
    """What every fit reads. A head or cleaner with settings of its own extends this, in its own file."""

    head: Option[str, str] = Option("gda", text)
    clean: Option[str, str] = Option("auto", text)
    seed: Option[int, int] = Option(0, whole(0, 2**63 - 1))
    # How far the label of a web picture, and of one of the user's own, is believed (Softly Update-Drop's omega).
    omega: Option[float, float] = Option(0.5, _omega)
    labelled_omega: Option[float, float] = Option(0.8, _omega)


@dataclass(frozen=True)
class TextEncoder:
    """A backbone's text side: `scale * unit(picture) @ encode(prompts).T + bias` are its zero-shot logits."""

    encode: Callable[[Sequence[str]], np.ndarray]  # Gives unit rows, and caches them.
    scale: float
    bias: float


@dataclass(frozen=True)
class Features:
    """Pictures as one backbone sees them, a row each."""

    # What the stock classifier's last layer sees, so an affine head on these loads in the stock pipeline.
    # For SigLIP it is the layer-normed pooled embedding: aligned with text, and always of length sqrt(width).
    vectors: np.ndarray
    text: TextEncoder | None = None
    aligned: np.ndarray | None = None  # The embedding aligned with text, where `vectors` is not (CLIP).
    view: Callable[[str, np.ndarray], "Features"] | None = None  # (a name in `VIEWS`, rows) -> those rows, altered.

    def take(self, rows: np.ndarray) -> "Features":
        view = self.view
        return Features(
            self.vectors[rows],
            self.text,
            None if self.aligned is None else self.aligned[rows],
            None if view is None else lambda name, chosen: view(name, rows[chosen]),
        )


@dataclass(frozen=True)
class Examples:
    """One row for each pair of class and picture. A picture found for two classes has two rows."""

    names: Sequence[str]
    suffixes: Sequence[str]  # For each class; "" if it has none.
    labels: np.ndarray
    features: Sequence[Features]  # One for each backbone.
    trusted: np.ndarray  # The user vouches for the label (their own picture, or kept in a review): never dropped.
    labelled: np.ndarray  # From `--labelled` or a curated split; a subset of `trusted`.
    pictures: Sequence[Picture] | None = None
    cleaning_features: Features | None = None  # From a backbone that only the cleaner uses.
    copy_groups: np.ndarray | None = None  # A number that a row shares with its copies, if they are known already.
    catch_alls: frozenset[str] = frozenset()  # Those of `names` whose pictures need not look alike.

    @property
    def in_catch_all(self) -> np.ndarray:
        """For each row."""
        return np.array([name in self.catch_alls for name in self.names])[self.labels]

    def named(self) -> "Examples":
        """Without the catch-all classes and their rows."""
        labels = [label for label, name in enumerate(self.names) if name not in self.catch_alls]
        names, suffixes = ([each[label] for label in labels] for each in (self.names, self.suffixes))
        rows = self.take(np.flatnonzero(~self.in_catch_all))
        return replace(
            rows, names=names, suffixes=suffixes, labels=np.searchsorted(labels, rows.labels), catch_alls=frozenset()
        )

    def take(self, rows: np.ndarray) -> "Examples":
        """These rows, with all the classes."""
        return replace(
            self,
            labels=self.labels[rows],
            features=[features.take(rows) for features in self.features],
            trusted=self.trusted[rows],
            labelled=self.labelled[rows],
            pictures=None if self.pictures is None else take(self.pictures, rows),
            cleaning_features=self.cleaning_features and self.cleaning_features.take(rows),
            copy_groups=None if self.copy_groups is None else self.copy_groups[rows],
        )


@dataclass(frozen=True)
class Verdicts:
    """A cleaner's answer for each row."""

    weights: np.ndarray  # 0 means dropped.
    reasons: Sequence[str]  # "" if kept, else a short fixed phrase such as "duplicate" or "off topic".
    scores: np.ndarray  # 0..1. Low for a picture whose label is doubtful, or that is odd for its class.
    warnings: Sequence[str] = field(default_factory=tuple)
    copy_of: np.ndarray | None = None  # The row that stands for a picture and its copies, if the cleaner looked.
