"""The feature matrix: examples in a canonical order, read a block at a time.

What is computed from it depends neither on the order in which classes and pictures arrived, nor on the features
fitting in memory.
"""

import zlib
from collections.abc import Iterator, Sequence

import numpy as np

from c2c_hf.core.examples import Examples, Features
from c2c_hf.core.stored import hashes_of, have_pixels, take
from c2c_hf.stats.summary import Statistics

LARGE = 200_000  # A resource bound: with more rows, the cleaner is fitted on a sample, and looks for copies in parts.
_LEAST_FITTED = 400  # Rows of each class in that sample. Their mean is off by a twentieth of a row's distance from it.
_BLOCK_CELLS = 1 << 21  # A resource bound: 8 MB of float32.
_SCALE_SAMPLE = 2048  # A resource bound: rows from which a backbone's spread is estimated.


class FeatureMatrix:
    """Classes sorted by name, and each class's rows by a hash of their content. All indices are in that order."""

    def __init__(self, examples: Examples, statistics: Statistics | None = None) -> None:
        """An update gives `statistics`. Then the classes that have not changed hold only a sample of their rows."""
        by_name = np.array(sorted(range(len(examples.names)), key=lambda label: examples.names[label]))
        self.examples = examples
        self.classes = len(by_name)
        self.names = [examples.names[label] for label in by_name]
        self.suffixes = [examples.suffixes[label] for label in by_name]
        self.class_place = np.argsort(by_name)  # Where each of the caller's classes is.

        keys, labels = _content_keys(examples), self.class_place[examples.labels]
        self.order = np.lexsort((~examples.trusted, keys, labels))  # The caller's row at each place.
        self.keys, self.labels, self.trusted = keys[self.order], labels[self.order], examples.trusted[self.order]
        self.all = np.arange(len(keys))
        self._starts = np.searchsorted(self.labels, np.arange(self.classes + 1))

        self.statistics = statistics or Statistics.of_full_fit(self.classes)
        self.changed = self.statistics.changed[self.labels]  # The rows to judge: in a full fit, all.
        self.changed_classes: list[int] = np.flatnonzero(self.statistics.changed).tolist()
        # Fine-tuning needs no features, only the order of the rows.
        self.scale = self.statistics.shared("scale", self._equal_spread) if examples.features else np.empty(0)

    def __len__(self) -> int:
        return len(self.order)

    @property
    def columns(self) -> list[slice]:
        """Each backbone's part of what `read` gives."""
        ends = np.cumsum([features.vectors.shape[1] for features in self.examples.features]).tolist()
        return list(map(slice, [0, *ends], ends))

    def of_class(self, label: int) -> np.ndarray:
        return self.all[self._starts[label] : self._starts[label + 1]]

    def read(self, chosen: np.ndarray) -> np.ndarray:
        """Every backbone's vectors side by side, times `scale`."""
        return self.join([features.vectors[self.order[chosen]] for features in self.examples.features])

    def join(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        return np.multiply(parts[0] if len(parts) == 1 else np.hstack(parts), self.scale, dtype=np.float32)

    def view(self, name: str, chosen: np.ndarray) -> np.ndarray:
        """As `read`, of altered pictures. A backbone that offers no views gives the plain ones."""
        rows = self.order[chosen]
        return self.join([f.view(name, rows).vectors if f.view else f.vectors[rows] for f in self.examples.features])

    def blocks(self, chosen: np.ndarray) -> Iterator[np.ndarray]:
        """Pieces of `chosen` whose features, and a number for each class, fit in a few megabytes."""
        size = max(64, _BLOCK_CELLS // max(self.classes, len(self.scale)))
        return (chosen[start : start + size] for start in range(0, len(chosen), size))

    def rank(self, allowed: np.ndarray) -> np.ndarray:
        """For each row, how many allowed rows of its class come before it."""
        before = np.concatenate([[0], np.cumsum(allowed)])
        return before[:-1] - before[self._starts[self.labels]]

    def sample(self, allowed: np.ndarray, about: int, least: int = 2) -> np.ndarray:
        """The first max(about // classes, least) allowed rows of each class. Hash order makes that a random sample."""
        return np.flatnonzero(allowed & (self.rank(allowed) < max(about // self.classes, least)))

    def restore(self, values: np.ndarray) -> np.ndarray:
        """A value for each row, back in the caller's order."""
        restored = np.empty_like(values)
        restored[self.order] = values
        return restored

    def fitting_sample(self) -> np.ndarray:
        """For each row, whether the cleaner learns from it. All are judged."""
        everything = np.ones(len(self), bool)
        most = max(LARGE // self.classes, _LEAST_FITTED)
        return everything if len(self) <= LARGE else (self.rank(everything) < most) | self.trusted

    def parts(self) -> Iterator[np.ndarray]:
        """The rows of neighbouring classes: at most `LARGE` at a time, unless one class has more."""
        start = 0
        while start < len(self):
            ends = self._starts[self._starts > start]
            end = max(ends[0], ends[ends <= start + LARGE].max(initial=0))
            yield self.all[start:end]
            start = end

    def with_pixels(self, chosen: np.ndarray, most: int) -> np.ndarray:
        """The first `most` of these rows of which `view` can be asked."""
        pictures, found = self.examples.pictures, chosen[:0]
        for start in range(0, len(chosen), _SCALE_SAMPLE):
            some = chosen[start : start + _SCALE_SAMPLE]
            found = np.append(found, some if pictures is None else some[have_pixels(take(pictures, self.order[some]))])
            if len(found) >= most:
                break
        return found[:most]

    def _equal_spread(self) -> np.ndarray:
        """A factor for each column that gives every backbone a spread of 1 within a class, and so an equal weight."""
        some = self.sample(np.ones(len(self), bool), _SCALE_SAMPLE)
        parts = [np.asarray(features.vectors[self.order[some]], np.float32) for features in self.examples.features]
        return np.concatenate([np.full(x.shape[1], 1 / _spread(x, self.labels[some]), np.float32) for x in parts])


def aligned_vectors(features: Features) -> np.ndarray:
    return features.vectors if features.aligned is None else features.aligned


def _content_keys(examples: Examples) -> np.ndarray:
    """63 bits for each row, which is enough to recognise a picture in a later update."""
    if examples.pictures is not None:
        contents: Iterator[bytes] = map(str.encode, hashes_of(examples.pictures))
    else:
        contents = (row.tobytes() for row in np.asarray(examples.features[0].vectors))
    keys = (zlib.crc32(content) << 31 | zlib.crc32(content[: len(content) // 2]) >> 1 for content in contents)
    return np.fromiter(keys, np.int64, len(examples.labels))


def _spread(x: np.ndarray, labels: np.ndarray) -> float:
    """The usual distance of a row from its class's mean. Two rows of one class are sqrt(2) times that apart."""
    steps = np.linalg.norm(np.diff(x, axis=0), axis=1)
    for usable in (steps[(np.diff(labels) == 0) & (steps > 0)], steps[steps > 0]):
        if len(usable):
            return float(np.median(usable)) / 2**0.5
    return 1.0
