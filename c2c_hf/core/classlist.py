"""A class as the user describes it, and when two spellings are one class."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, count

from c2c_hf.core.messages import C2CError

OTHER = "other"  # The second class of a yes/no model.
CATCH_ALLS = (OTHER, "others", "background")

MAX_CLASSES = 25_000
MAX_CHARACTERS = 200  # Of a name, a suffix or a query.
MAX_QUERIES = 100  # Queries times suffixes, for one class.
# Where sorting puts the pictures that it gives no class. They are never read as class folders.
UNSURE_FOLDER, UNRELATED_FOLDER = SET_ASIDE_FOLDERS = "_unsure", "_none of these"

_WINDOWS_DEVICES = re.compile(r"^(con|prn|aux|nul|(com|lpt)\d)(?=\.|$)", re.IGNORECASE)
_MOST_NAME_BYTES = 200  # File systems allow 255. The rest is for a number or a suffix.
_NOT_IN_FILE_NAMES = re.compile(r'[/\\:*?"<>|]')
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")  # Pasted from web pages and word processors.
CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


@dataclass(frozen=True)
class ClassSpec:
    """`name` is the label. Each of `queries` (or else the name) is searched with each of `suffixes`."""

    name: str
    suffixes: tuple[str, ...] = ()
    queries: tuple[str, ...] = ()


def class_key(name: str) -> str:
    """`Maine Coon`, `maine-coon` and a folder `maine_coon` share one key."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold())
    # Only a hyphen inside a word is a space: `A-` is not `A`.
    return " ".join(re.sub(r"(?<=\w)-+(?=\w)", " ", folded.replace("_", " ")).split())


def folder_keys(name: str) -> list[str]:
    """The keys of a class's folder, best first: `AC/DC` is `AC:DC` from macOS's Finder, `AC_DC` or `ACDC`."""
    spellings = (name, name.replace("/", ":"), *(_NOT_IN_FILE_NAMES.sub(gap, name) for gap in (" ", "")))
    return list(dict.fromkeys(map(class_key, spellings)))


def folder_names(classes: Sequence[str], respell: Callable[[str], str] = str) -> dict[str, str]:
    """A folder's name for each class. No two differ only in letter case, which some file systems ignore."""
    names, taken = {}, set(SET_ASIDE_FOLDERS)
    for name in classes:
        first = file_name(respell(file_name(name)))
        spellings = chain([first], (f"{first} ({number})" for number in count(2)))
        names[name] = next(spelling for spelling in spellings if spelling.casefold() not in taken)
        taken.add(names[name].casefold())
    return names


def file_name(text: str) -> str:
    """Any text as one visible name that Linux, macOS and Windows all accept."""
    name = _NOT_IN_FILE_NAMES.sub("_", CONTROL_CHARACTERS.sub("_", unicodedata.normalize("NFC", text)))
    name = name.encode()[:_MOST_NAME_BYTES].decode(errors="ignore").strip()
    return _WINDOWS_DEVICES.sub(r"\1_", re.sub(r"^\.|\.$", "_", name)) or "_"


def check_classes(specs: Iterable[ClassSpec]) -> list[ClassSpec]:
    """Trim the text, merge repeats under their first spelling, and refuse what is empty or over a limit."""
    merged: dict[str, ClassSpec] = {}
    for spec in specs:
        name = _tidy(spec.name, "class name")
        if not class_key(name).strip("- "):
            raise C2CError(f"The class name {spec.name[:40]!r} is empty; give each class a name with a letter in it.")
        first = merged.get(class_key(name), ClassSpec(name))
        suffixes = _distinct([*first.suffixes, *spec.suffixes], "suffix")
        queries = _distinct([*first.queries, *spec.queries], "query")
        if max(len(suffixes), 1) * max(len(queries), 1) > MAX_QUERIES:
            raise C2CError(f"{name!r} has over {MAX_QUERIES} searches (queries times suffixes); remove some.")
        merged[class_key(name)] = ClassSpec(first.name, suffixes, queries)
        if len(merged) > MAX_CLASSES:
            raise C2CError(f"There are more than {MAX_CLASSES:,} classes, which is the limit; split the list.")
    return list(merged.values())


def _tidy(text: str, what: str) -> str:
    if len(text.strip()) > MAX_CHARACTERS:
        raise C2CError(f"The {what} {text[:40]!r}... is over the limit of {MAX_CHARACTERS} characters; shorten it.")
    tidy = " ".join(_INVISIBLE.sub("", unicodedata.normalize("NFC", text)).split())
    if CONTROL_CHARACTERS.search(tidy):
        raise C2CError(f"The {what} {text[:40]!r} holds a control character; type it again as plain text.")
    return tidy


def _distinct(texts: Sequence[str], what: str) -> tuple[str, ...]:
    distinct: dict[str, str] = {}
    for text in filter(None, (_tidy(text, what) for text in texts)):
        distinct.setdefault(text.casefold(), text)
    return tuple(distinct.values())
