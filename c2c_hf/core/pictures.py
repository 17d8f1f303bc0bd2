"""A picture, known by its content."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Picture:
    hash: str  # SHA-256 of the original bytes, in hex.
    source: Path | bytes
