"""When two spellings are one class."""

import re
import unicodedata

_NOT_IN_FILE_NAMES = re.compile(r'[/\\:*?"<>|]')


def class_key(name: str) -> str:
    """`Maine Coon`, `maine-coon` and a folder `maine_coon` share one key."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold())
    # Only a hyphen inside a word is a space: `A-` is not `A`.
    return " ".join(re.sub(r"(?<=\w)-+(?=\w)", " ", folded.replace("_", " ")).split())


def folder_keys(name: str) -> list[str]:
    """The keys of a class's folder, best first: `AC/DC` is `AC:DC` from macOS's Finder, `AC_DC` or `ACDC`."""
    spellings = (name, name.replace("/", ":"), *(_NOT_IN_FILE_NAMES.sub(gap, name) for gap in (" ", "")))
    return list(dict.fromkeys(map(class_key, spellings)))
