"""What the text side of a backbone is asked."""

from collections.abc import Sequence

import numpy as np

from c2c_hf.core.examples import Text
from c2c_hf.core.names import class_key


def prompt(name: str, suffix: str) -> str:
    return class_key(f"a photo of a {name} {suffix}")


def class_vectors(text: Text, names: Sequence[str], suffixes: Sequence[str]) -> np.ndarray:
    """A unit row for each class."""
    return text.encode([prompt(name, suffix) for name, suffix in zip(names, suffixes, strict=True)])
