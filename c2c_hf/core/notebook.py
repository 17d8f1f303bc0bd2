"""Progress bars for Jupyter and its relatives."""

import sys
import threading
import time
from html import escape
from typing import Any

from c2c_hf.core.messages import Progress, silent

_REDRAW_SECONDS = 0.5


def shown_progress() -> Progress:
    """The default for a caller who gives none: bars in a notebook, and elsewhere nothing."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return _Bars(shell) if hasattr(shell, "kernel") else silent


class _Bars:
    """One output under the cell that is running, with a bar for each stage."""

    def __init__(self, shell: Any) -> None:
        self._shell, self._lock, self._cell = shell, threading.Lock(), None

    def __call__(self, stage: str, done: int, total: int, /) -> None:
        from IPython.display import HTML, DisplayHandle

        with self._lock:
            if self._cell != self._shell.execution_count:
                self._cell, self._drawn = self._shell.execution_count, 0.0
                self._stages: dict[str, tuple[int, int]] = {}
                self._output = DisplayHandle()
            self._stages[stage] = done, total
            if done < total and time.monotonic() - self._drawn < _REDRAW_SECONDS:
                return
            draw = self._output.update if self._drawn else self._output.display
            draw(HTML("".join(_bar(name, *counts) for name, counts in self._stages.items())))
            self._drawn = time.monotonic()


def _bar(stage: str, done: int, total: int) -> str:
    return f'<div><progress value="{done}" max="{max(total, 1)}"></progress> {escape(stage)}: {done:,}/{total:,}</div>'
