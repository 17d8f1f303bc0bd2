"""Counts and lists, as messages spell them."""

from collections.abc import Callable, Sequence


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"


def listed(names: Sequence[str], most: int = 5, spell: Callable[[str], str] = repr) -> str:
    return ", ".join(map(spell, names[:most])) + (f" and {len(names) - most:,} more" if len(names) > most else "")
