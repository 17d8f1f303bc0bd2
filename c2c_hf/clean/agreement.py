"""The label check: what the other pictures, and the class names, take a picture for."""

import itertools
from dataclasses import dataclass

import numpy as np

from c2c_hf.core.gaussian import Gaussians, softmax
from c2c_hf.core.prompts import Reader
from c2c_hf.core.rows import Rows

_BY_PICTURES = (0.05, 0.025, 0.1, 0.012, 0.2, 0.4, 1.0)  # A tie goes to the first.
_BY_NAME = (0.5, 1.0, 0.0)
_WRONG = np.array([0.02, 0.05, 0.1, 0.2, 0.3, 0.45])


@dataclass(frozen=True)
class Jury:
    """A label is taken to be drawn from `probabilities`, or with chance `wrong` at random.

    That chance, and the say of pictures and of names, are those under which the given labels are likeliest. On clean
    data `wrong` comes out small, and hard pictures keep their weight.
    """

    rows: Rows
    weights: np.ndarray
    gaussians: Gaussians
    reader: Reader | None
    names: np.ndarray | None  # Zero for a name that is not known.
    by_pictures: float = 1.0
    by_name: float = 1.0
    wrong: float = 0.0

    @classmethod
    def fit(
        cls, rows: Rows, weights: np.ndarray, usable: np.ndarray, reader: Reader | None, known: np.ndarray
    ) -> "Jury":
        names = (reader.named - reader.kind) * known[:, None] if reader and known.any() else None
        parts = rows, weights, Gaussians.fit(rows, weights), reader, names
        some = rows.sample(usable, 2000, least=1)
        some = some[:: max(1, len(some) // 2000)]
        from_pictures, from_names = cls(*parts)._evidence(some)

        def trial(by_pictures: float, by_name: float) -> tuple[float, float, float, float]:
            own = softmax(by_pictures * from_pictures + by_name * from_names)[np.arange(len(some)), rows.labels[some]]
            likelihoods = np.log((1 - _WRONG) * own[:, None] + _WRONG / rows.classes).sum(axis=0)
            return float(likelihoods.max()), by_pictures, by_name, float(_WRONG[likelihoods.argmax()])

        trials = itertools.starmap(trial, itertools.product(_BY_PICTURES, (0.0,) if names is None else _BY_NAME))
        return cls(*parts, *max(trials, key=lambda result: result[0])[1:])

    def probabilities(self, chosen: np.ndarray) -> np.ndarray:
        from_pictures, from_names = self._evidence(chosen)
        return softmax(self.by_pictures * from_pictures + self.by_name * from_names)

    def beliefs(self) -> np.ndarray:
        """For every row, the chance that its label is right."""
        rows = self.rows
        own = np.concatenate([self.probabilities(b)[np.arange(len(b)), rows.labels[b]] for b in rows.blocks(rows.all)])
        # A class's only picture has nothing to be compared with.
        own[self.gaussians.counts[rows.labels] - self.weights < 0.01] = 1
        right = (1 - self.wrong) * own
        return right / (right + self.wrong / rows.classes)

    def _evidence(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
        rows = self.rows
        from_pictures = self.gaussians.leave_one_out(rows.read(chosen), rows.labels[chosen], self.weights[chosen])
        if self.reader is None or self.names is None:
            return from_pictures, 0.0
        return from_pictures, self.reader.read(chosen) @ self.names.T
