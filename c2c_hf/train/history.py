"""What the training loop records each epoch, and the plots of the Softly Update-Drop paper drawn from that."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from c2c_hf.core.files import atomic


@dataclass(frozen=True)
class Epoch:
    """One pass, or the part of one that the budget allowed. Figures are the first network's."""

    number: int
    steps: int  # Optimiser steps so far.
    drawn: int  # Pictures drawn so far.
    loss: float
    accuracy: float  # On the training labels, wrong ones included.
    learning_rate: float
    validation_accuracy: float | None = None  # The mean over classes.

    # With a selector, for each row of the examples:
    dropped: np.ndarray | None = None
    losses: np.ndarray | None = None
    scores: np.ndarray | None = None  # Probability cross-entropy with the epoch before; NaN in the first.
    batch_noise: np.ndarray | None = None  # The share dropped of each mini-batch.

    def figures(self) -> dict[str, float]:
        """The single numbers, for a tracker or JSON."""
        figures = {name: value for name, value in vars(self).items() if isinstance(value, int | float)}
        return figures if self.dropped is None else figures | {"dropped_share": float(self.dropped.mean())}


Runs = Mapping[str, Sequence[Epoch]]


def plot_evidence(runs: Runs, folder: Path, kinds: Sequence[str] | None = None) -> list[Path]:
    """Write the plots that the histories allow.

    `kinds` says what each row truly is ("clean", "mislabelled", "off topic"), for the plot of score against loss.
    """
    trained = {name: history for name, history in runs.items() if history}
    recorded = {name: history for name, history in trained.items() if history[0].dropped is not None}
    dropping = {name: history for name, history in recorded.items() if _dropped(history)}
    plots: list[tuple[str, Runs, Callable[[Any, Runs], None]]] = [
        ("accuracy", trained, _accuracy),
        ("overlap-rate", dropping, _overlap),
        ("batch-noise", dropping, _batch_noise),
    ]
    if kinds is not None:
        plots.append(("score-and-loss", recorded, lambda figure, chosen: _by_kind(figure, chosen, np.asarray(kinds))))
    return [_save(folder / f"{name}.png", draw, chosen) for name, chosen, draw in plots if chosen]


def overlap_rate(window: Sequence[np.ndarray]) -> float:
    """N_o / (N r): of the rows dropped in the window's last epoch, the share dropped in all. NaN if none was."""
    dropped = window[-1].sum()
    return float(np.logical_and.reduce(window).sum() / dropped) if dropped else math.nan


def overlap_rates(history: Sequence[Epoch], window: int | None) -> list[float]:
    """For each epoch that dropped rows: over the last `window` such epochs, or over all since the most were dropped.

    Like the paper, the second leaves out the ramp, whose first few rows would otherwise cap it. There it is NaN.
    """
    dropped = _dropped(history)
    if window:
        return [overlap_rate(dropped[max(0, end - window) : end]) for end in range(1, len(dropped) + 1)]
    counts = [rows.sum() for rows in dropped]
    start = next((end for end in range(len(counts) - 1) if counts[end + 1] <= counts[end]), len(counts) - 1)
    always = np.logical_and.accumulate(dropped[start:])
    return [np.nan] * start + [overlap_rate(pair) for pair in zip(always, dropped[start:], strict=True)]


def _dropped(history: Sequence[Epoch]) -> list[np.ndarray]:
    return [epoch.dropped for epoch in _dropping(history) if epoch.dropped is not None]


def _dropping(history: Sequence[Epoch]) -> list[Epoch]:
    return [epoch for epoch in history if epoch.dropped is not None and epoch.dropped.any()]


def _save(path: Path, draw: Callable[[Any, Runs], None], runs: Runs) -> Path:
    from matplotlib.figure import Figure  # Not pyplot, which wants a display and the main thread.

    figure = Figure((10, 4), layout="constrained")
    draw(figure, {name.replace("$", r"\$"): history for name, history in runs.items()})  # Names are not formulas.
    for axes in figure.axes:
        axes.legend(fontsize="small")
    with atomic(path) as temporary:
        figure.savefig(temporary, format="png", dpi=100)
    return path


def _accuracy(figure: Any, runs: Runs) -> None:
    axes = figure.add_subplot(xlabel="epoch", ylabel="accuracy")
    for name, history in runs.items():
        epochs = [epoch.number for epoch in history]
        (line,) = axes.plot(epochs, [epoch.accuracy for epoch in history], ":", label=f"{name}: training labels")
        if history[0].validation_accuracy is not None:
            validation = [epoch.validation_accuracy for epoch in history]
            axes.plot(epochs, validation, color=line.get_color(), label=f"{name}: validation")


def _overlap(figure: Any, runs: Runs) -> None:
    for axes, window in zip(figure.subplots(1, 2, sharey=True), (3, None), strict=True):
        axes.set(xlabel="epoch", ylabel="overlap rate", title=f"Dropped in {window or 'all'} epochs running")
        for name, history in runs.items():
            axes.plot([epoch.number for epoch in _dropping(history)], overlap_rates(history, window), label=name)


def _batch_noise(figure: Any, runs: Runs) -> None:
    one, every = figure.subplots(1, 2)
    one.set(xlabel="mini-batch", ylabel="share dropped", title="The last epoch")
    every.set(xlabel="share dropped", ylabel="mini-batches", title="Every epoch that dropped")
    for name, history in runs.items():
        noise = [epoch.batch_noise for epoch in _dropping(history) if epoch.batch_noise is not None]
        one.plot(noise[-1], ".-", label=name)
        every.hist(np.concatenate(noise), np.linspace(0, 1, 41), histtype="step", label=name)


def _by_kind(figure: Any, runs: Runs, kinds: np.ndarray) -> None:
    figure.set_figheight(3.5 * len(runs))
    for pair, (name, history) in zip(figure.subplots(len(runs), 2, squeeze=False), runs.items(), strict=True):
        for axes, field, title in zip(pair, ("losses", "scores"), ("loss", "probability cross-entropy"), strict=True):
            axes.set(xlabel="epoch", ylabel=f"mean {title}", title=name)
            values = np.stack([getattr(epoch, field) for epoch in history])
            for kind in np.unique(kinds):
                axes.plot([epoch.number for epoch in history], values[:, kinds == kind].mean(axis=1), label=kind)
