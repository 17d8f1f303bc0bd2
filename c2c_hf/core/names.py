"""When two spellings are one class."""

import re
import unicodedata


def class_key(name: str) -> str:
    """`Maine Coon`, `maine-coon` and a folder `maine_coon` share one key."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold())
    # Only a hyphen inside a word is a space: `A-` is not `A`.
    return " ".join(re.sub(r"(?<=\w)-+(?=\w)", " ", folded.replace("_", " ")).split())
