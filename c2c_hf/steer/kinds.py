"""What kind of thing the classes are, and whether one class is of that kind.

A prompt's gain on a picture is its zero-shot logit minus that of the blank prompt. Above 0, it describes the picture.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import Self

import numpy as np

from c2c_hf.core.classlist import class_key
from c2c_hf.core.examples import Examples, TextEncoder
from c2c_hf.core.vectors import unit
from c2c_hf.stats.matrix import aligned_vectors
from c2c_hf.stats.zero_shot import prompt
from c2c_hf.steer.count import FIRST_COUNT
from c2c_hf.steer.vocabulary import KINDS, kind_vectors

# Gains are in logits. All these are tuned.
# A picture speaks for a kind that gains more than its best kind minus _NEAR_THE_BEST, a bar that is kept within _CLEAR.
_NEAR_THE_BEST, _CLEAR = 3.5, (1.0, 2.0)
_SPEAKING = 0.3  # A class speaks for a kind if this share of its pictures does.
_MAJORITY = 2 / 3  # The share of the classes that must speak for a kind.
_TYPICAL = 2.0  # The least gain of a kind on the median class.
_HARM = 2.0  # A class is not given a kind that makes its name gain so much less, as "goat cow" would.
_NAMED = 1.5  # What a name must add to its kind's gain to count as describing a picture.
_LEANING = 0.15  # See `means`. Names of other things reach 0.1, and "bombay" has 0.22 for "cat".
_MIXED = 1.7  # Pictures show no one thing if they are this many times as spread out as those of the usual class.
_CANDIDATES = 3  # A resource bound: kinds for which names are asked, since each name costs a prompt.


class Belonging(Enum):
    """How a class stands to a kind."""

    MEMBER = auto()  # Its pictures show the kind.
    MISLED = auto()  # They do not, but its name means a sort of it.
    RELATIVE = auto()  # Its pictures are much like the kind, but its name says better what they show.
    STRANGER = auto()  # Either it rightly differs, or its name has a meaning that only another search can bring out.


@dataclass(frozen=True)
class KindReader:
    """Reads the first pictures of each class against the vocabulary of kinds."""

    text: TextEncoder
    names: Sequence[str]
    aligned: np.ndarray  # A row for each example.
    first: list[np.ndarray]  # For each class, the rows of its first pictures.

    @classmethod
    def of(cls, examples: Examples) -> Self | None:
        """None if no backbone reads text."""
        for features in sorted(examples.features, key=lambda features: features.aligned is not None):
            if features.text:
                order = np.argsort(examples.labels, kind="stable")
                ends = np.cumsum(np.bincount(examples.labels, minlength=len(examples.names)))
                first = [rows[:FIRST_COUNT] for rows in np.split(order, ends[:-1])]
                return cls(features.text, examples.names, aligned_vectors(features), first)
        return None

    def shared_kind(self, labels: Sequence[int]) -> str | None:
        """The kind that most of these classes are, if there is one. Of several, the one with most votes times gain."""
        if len(labels) < 2:
            return None
        speaks, gains = np.zeros((2, len(labels), len(KINDS)))
        for place, label in enumerate(labels):
            each = self._kind_gains(self.first[label])
            clear = each > np.clip(each.max(axis=1, keepdims=True) - _NEAR_THE_BEST, *_CLEAR)
            speaks[place], gains[place] = clear.mean(axis=0) >= _SPEAKING, np.median(each, axis=0)
        needed = math.ceil(_MAJORITY * len(labels))
        # Pictures alone must bring half of the votes. A class whose pictures went astray votes with its name.
        votes, typical = speaks.sum(axis=0), np.quantile(gains, 0.5, axis=0, method="higher")
        standing = np.flatnonzero((votes >= len(labels) / 2) & (typical > _TYPICAL))
        for index in standing[np.argsort(-(votes * typical)[standing], kind="stable")][:_CANDIDATES]:
            silent = (label for label, spoke in zip(labels, speaks[:, index], strict=True) if not spoke)
            if votes[index] >= needed or votes[index] + sum(self.means(at, KINDS[index]) for at in silent) >= needed:
                return KINDS[index]
        return None

    def likeliest_kinds(self, label: int) -> list[str]:
        """All kinds, the one that best describes the class's pictures first."""
        medians = np.median(self._kind_gains(self.first[label]), axis=0)
        return [KINDS[index] for index in np.argsort(-medians, kind="stable")]

    def belonging(self, label: int, kind: str) -> Belonging:
        name, rows = self.names[label], self.first[label]
        if np.median(self._gains(rows, kind)) <= 0:
            return Belonging.MISLED if self.means(label, kind) else Belonging.STRANGER
        harm = np.median(self._gains(rows, name) - self._gains(rows, name, kind))
        return Belonging.RELATIVE if harm > _HARM or class_key(name) == class_key(kind) else Belonging.MEMBER

    def means(self, label: int, kind: str) -> bool:
        """Whether the name has a second meaning, of this kind, which its pictures do not show.

        Then "NAME KIND" does not describe the pictures, and the name's text vector leans toward the kind's. The lean
        is their partial correlation given the kind that the pictures do show: "beagle" is near "cat" only as far as
        "dog" is.
        """
        name, rows = self.names[label], self.first[label]
        if np.median(self._gains(rows, name, kind)) >= 0:
            return False
        centre = self._kinds.mean(axis=0)
        pair = unit(self.text.encode([prompt(name, ""), prompt(kind, "")]) - centre)
        if (shown := self._shown(label)) is not None:
            direction = unit(self._kinds[shown] - centre)
            pair = pair - np.outer(pair @ direction, direction)
        lengths = np.linalg.norm(pair, axis=1)
        return bool(lengths.min() > 0.1 and pair[0] @ pair[1] > _LEANING * lengths.prod())

    def true_to_name(self, label: int, kind: str, rows: np.ndarray) -> np.ndarray:
        """For pictures found for a stranger as "NAME KIND": which show a sort of that kind which bears the name.

        An engine answers "pizza cat" with cats beside pizzas, and "zorblax cat" with any cats. Neither passes.
        """
        name, of_kind = self.names[label], self._gains(rows, kind)
        before = replace(self, first=[np.setdiff1d(each, rows) for each in self.first])
        if (shown := before._shown(label)) is not None:
            right = self._kind_gains(rows)[:, shown] < 0
        elif before._spread(label) > _MIXED * np.median([before._spread(each) for each in range(len(self.names))]):
            return of_kind > 0  # Its first pictures were of nothing in particular, so there is nothing to protect.
        else:
            right = np.ones(len(rows), bool)
        return right & (of_kind > 0) & (self._gains(rows, name, kind) - of_kind > _NAMED)

    @cached_property
    def _kinds(self) -> np.ndarray:
        return kind_vectors(self.text)

    @cached_property
    def _blank(self) -> np.ndarray:
        return self.text.encode([prompt("", "")])[0]

    def _read(self, rows: np.ndarray) -> np.ndarray:
        return unit(np.asarray(self.aligned[rows], np.float32))

    def _gains(self, rows: np.ndarray, words: str, suffix: str = "") -> np.ndarray:
        return self.text.scale * self._read(rows) @ (self.text.encode([prompt(words, suffix)])[0] - self._blank)

    def _kind_gains(self, rows: np.ndarray) -> np.ndarray:
        return self.text.scale * self._read(rows) @ (self._kinds - self._blank).T

    def _shown(self, label: int) -> int | None:
        """The kind that most of the class's first pictures show."""
        medians = np.median(self._kind_gains(self.first[label]), axis=0)
        return int(medians.argmax()) if medians.max() > 0 else None

    def _spread(self, label: int) -> float:
        return float(1 - np.linalg.norm(self._read(self.first[label]).mean(axis=0)))
