"""Takes this machine's paths and addresses out of JSON that other stages wrote, before it is pushed."""

from pathlib import PureWindowsPath
from typing import Any

from c2c_hf.publish.privacy import hub_id

HIDDEN = "(local)"
_PLACES = ("backbone", "clean_backbone", "labelled", "test", "curated", "junk", "label_names", "_name_or_path")


def redacted(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: redacted(inner, name) for name, inner in value.items()}
    if isinstance(value, list):
        if key == "warnings":
            return [line for line in value if not may_name_a_place(line)]
        return value if key == "classes" else [redacted(inner, key) for inner in value]
    if not isinstance(value, str) or not value:
        return value
    if key == "engine":
        kind, _, place = value.partition(":")
        return value if not place or (kind == "table" and hub_id(place)) else f"{kind}:{HIDDEN}"
    if key == "head":  # It may be the path of a Python file.
        return PureWindowsPath(value).name
    return HIDDEN if key == "classes" or (key in _PLACES and not hub_id(value)) else value


def may_name_a_place(text: str) -> bool:
    return "/" in text or "\\" in text
