"""Finds the repository's top-level folders, which a wheel carries inside the package."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
SHIPPED = "_shipped"  # See force-include in pyproject.toml.


def resource(name: str) -> Path:
    """`cards`, `spaces`, `constraints.txt` or `evotrends/timeline.csv`, in a checkout or an installation."""
    shipped = PACKAGE / SHIPPED
    return (shipped if shipped.is_dir() else PACKAGE.parent) / name
