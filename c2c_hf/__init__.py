"""Type class names, get an image classifier. Start with `help(c2c_hf.Project)`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from c2c_hf.core.messages import C2CError

if TYPE_CHECKING:
    from c2c_hf.config import Settings
    from c2c_hf.core.classlist import ClassSpec
    from c2c_hf.core.messages import Progress
    from c2c_hf.model import Classifier, Prediction
    from c2c_hf.model.inbox import Sorted
    from c2c_hf.project import Project
    from c2c_hf.publish import Exported, Pushed
    from c2c_hf.report.records import ClassCounts, Evaluation, Neighbour, Rebuilt, Record, Refreshed, Report, Row, Step

__version__ = "0.2.0"
__all__ = [
    "C2CError",
    "ClassCounts",
    "ClassSpec",
    "Classifier",
    "Evaluation",
    "Exported",
    "Neighbour",
    "Prediction",
    "Progress",
    "Project",
    "Pushed",
    "Rebuilt",
    "Record",
    "Refreshed",
    "Report",
    "Row",
    "Settings",
    "Sorted",
    "Step",
]

_MODULES = ("core.messages", "core.classlist", "config", "model", "model.inbox", "report.records", "publish", "project")


def __getattr__(name: str) -> Any:
    """Each name is imported on first use, so that `c2c --help` is quick."""
    for module in _MODULES if name in __all__ else ():
        if found := getattr(import_module(f"{__name__}.{module}"), name, None):
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*globals(), *__all__]
