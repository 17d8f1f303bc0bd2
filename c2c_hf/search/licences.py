"""One spelling for each licence, and the filter that users type."""

import re
from functools import lru_cache

from c2c_hf.core.messages import C2CError

_OPEN = frozenset({"cc0", "pdm", "by", "by-sa"})
GROUPS = {
    "open": _OPEN,
    "commercial": _OPEN | {"by-nd"},
    "cc": _OPEN | {"by-nd", "by-nc", "by-nc-sa", "by-nc-nd"},
}
_WORDS = {
    "attribution": "by",
    "non commercial": "nc",
    "noncommercial": "nc",
    "share alike": "sa",
    "sharealike": "sa",
    "no derivatives": "nd",
    "noderivatives": "nd",
    "noderivs": "nd",
    "creative commons": "cc",
}


@lru_cache(maxsize=1024)
def licence_code(text: str | None) -> str | None:
    """`CC BY-SA 4.0`, `cc-by-sa` and the deed's URL are all `by-sa`. None for a licence not known to be free."""
    words = " ".join(re.findall(r"[a-z]+|\d+", (text or "").lower()))
    words = re.sub(r"^(https? )?(www )?creativecommons org (licenses )?", "cc ", words)
    for long, short in _WORDS.items():
        words = words.replace(long, short)
    if re.match(r"cc ?(0|zero|publicdomain zero)\b|public domain dedication", words):
        return "cc0"
    if re.match(r"(pdm?|public domain|cc publicdomain mark|united states government work)\b", words):
        return "pdm"
    if not re.match(r"(cc ?)?by( nc| sa| nd)*($| \d| deed| license| licence)", words):
        return None
    code = "-".join(["by", *(term for term in ("nc", "sa", "nd") if term in words.split())])
    return code if code in GROUPS["cc"] else None


@lru_cache(maxsize=64)
def allowed_licences(choice: str) -> frozenset[str]:
    """The codes that a filter such as `open` or `cc0,cc-by` lets through."""
    allowed: set[str] = set()
    for part in choice.lower().split(","):
        if part.strip() in GROUPS:
            allowed |= GROUPS[part.strip()]
        elif code := licence_code(part):
            allowed.add(code)
        else:
            raise C2CError(
                f"Unknown licence {part.strip()[:40]!r}; use {', '.join(GROUPS)}, "
                f"or a list from {', '.join(sorted(GROUPS['cc']))}."
            )
    return frozenset(allowed)


def licence_name(code: str, version: str | None = None) -> str:
    """How a credit line spells a code: `by-sa` and `4.0` give `CC BY-SA 4.0`."""
    code = code.lower().removeprefix("cc-")
    name = {"cc0": "CC0", "pdm": "Public Domain Mark", "pd": "Public domain"}.get(code, f"CC {code.upper()}")
    return f"{name} {version or ''}".strip()
