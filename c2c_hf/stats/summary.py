"""The sufficient statistics of a fit, from which `fit.update` redoes some classes without reading the others.

A full fit and an update run the same code. That code asks a `Statistics` for every value that depends on more than one
class. In a full fit each is computed and recorded. In an update, a value that all classes share, such as the
covariance, is the recorded one, and a value that each class has, such as its mean, is computed if the class changed.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

# Raise it when a statistic changes its name or meaning. Older summaries then lead to a full fit.
VERSION = 3


class NeedsFullFit(Exception):
    """An update cannot be made from what it was given. The message says why."""


class NeedsClasses(NeedsFullFit):
    """The change affects these classes too. An update that counts them as changed will do, as will a full fit."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__(f"the change also affects {', '.join(names)}")
        self.names = names


@dataclass(frozen=True)
class Summary:
    """What a fit leaves for the next update. Its size grows with the classes and the copies, not with the pictures."""

    names: Sequence[str]  # Sorted, like the rows of each statistic that classes have.
    suffixes: Sequence[str]
    settings: str  # All that must stay the same for an update to be valid.
    drift: float  # Rows added, removed or decided on since the last full fit, as a share of the rows in that fit.
    statistics: Mapping[str, np.ndarray]

    def arrays(self) -> dict[str, np.ndarray]:
        """For safetensors."""
        header = json.dumps([list(self.names), list(self.suffixes), self.settings, self.drift]).encode()
        arrays = {name: np.asarray(value, order="C") for name, value in self.statistics.items()}
        return arrays | {"header": np.frombuffer(header, np.uint8)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        names, suffixes, settings, drift = json.loads(arrays["header"].tobytes())
        return cls(names, suffixes, settings, drift, {name: arrays[name] for name in arrays if name != "header"})


@dataclass(frozen=True)
class Statistics:
    """Values by name. Each is computed once, so a name must always stand for the same thing."""

    changed: np.ndarray  # For each class, whether all its rows are present. In a full fit they are.
    was: np.ndarray  # For each class, its place in `earlier`, or -1 if it is new.
    earlier: Mapping[str, np.ndarray] = field(default_factory=dict)
    recorded: dict[str, np.ndarray] = field(default_factory=dict)
    prefix: str = ""

    @classmethod
    def of_full_fit(cls, classes: int) -> Self:
        return cls(np.ones(classes, bool), np.full(classes, -1))

    def under(self, name: str | None) -> Self:
        """The same statistics, with `name` before every name. For None, ones that no update will see."""
        return self.of_full_fit(len(self.was)) if name is None else replace(self, prefix=f"{self.prefix}{name}/")

    def shared(self, name: str, compute: Callable[[], ArrayLike]) -> np.ndarray:
        """A value that all classes share. An update keeps the earlier one, if there is one."""
        name = self.prefix + name
        if name not in self.recorded:
            self.recorded[name] = self.earlier[name] if name in self.earlier else np.asarray(compute())
        return self.recorded[name]

    def require_same(self, name: str, value: bool) -> None:
        """Records the value. An update in which it differs cannot go on."""
        if self.shared(name, lambda: value) != value:
            raise NeedsFullFit(f"whether {name} has changed")

    def per_class(self, name: str, compute: Callable[[], np.ndarray], *, labels: bool = False) -> np.ndarray:
        """A row for each class. `compute` need only be right for the changed ones.

        With `labels` the values are class numbers, and those of the earlier fit are renumbered.
        """
        if (key := self.prefix + name) not in self.recorded:
            values = self.recorded[key] = np.array(compute())
            if key in self.earlier:
                earlier = self.earlier[key][self.was[~self.changed]]
                values[~self.changed] = self.renumbered(earlier) if labels else earlier
        return self.recorded[key]

    def before(self, name: str) -> np.ndarray:
        """The earlier fit's row for each class, and zeros for a new class."""
        values = self.earlier[self.prefix + name][self.was]
        values[self.was < 0] = 0
        return values

    def renumbered(self, labels: np.ndarray) -> np.ndarray:
        """Class numbers of the earlier fit as they are now. A removed class becomes -1, and -1 stays."""
        now = np.full(len(self.earlier["sizes"]) + 1, -1)
        now[self.was[self.was >= 0]] = np.flatnonzero(self.was >= 0)
        return now[labels]
