"""Type class names, get an image classifier."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from c2c_hf.core.messages import C2CError

if TYPE_CHECKING:
    from c2c_hf.model import Classifier
    from c2c_hf.project import Project

__version__ = "0.1.0"
__all__ = ["C2CError", "Classifier", "Project"]

_HOMES = {"Classifier": "c2c_hf.model", "Project": "c2c_hf.project"}


def __getattr__(name: str) -> Any:
    """Imported on first use, so that `c2c --help` is quick."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
