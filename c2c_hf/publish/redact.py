"""Takes this machine's paths and addresses out of files that other stages wrote, before they are pushed."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from c2c_hf.publish.files import Files, content
from c2c_hf.publish.privacy import hub_id

HIDDEN = "(local)"
_TEXT_FILES = (".json", ".md", ".csv", ".yaml", ".yml", ".txt")
_PLACE_SETTINGS = ("backbone", "clean_backbone", "labelled", "test", "curated", "validation", "_name_or_path")


def local_places(value: Any, key: str = "") -> Iterator[str]:
    """The folders, files and SearXNG addresses named anywhere in nested settings."""
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield from local_places(inner, str(name))
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from local_places(inner, key)
    elif isinstance(value, str):
        place = value.partition(":")[2] if key == "engine" else value if key in _PLACE_SETTINGS else ""
        if place and not hub_id(place):
            yield place


def redacted(files: Files, places: Iterable[str]) -> Files:
    """Text files with each of `places` hidden. A bare folder name such as `cats` gives nothing away, and stays."""
    telling = {place.rstrip("/\\") for place in places if re.search(r"[/\\]", place.rstrip("/\\"))}
    spellings = {each for place in telling for each in (place, *(_in_json(place, flag) for flag in (True, False)))}
    if not spellings:
        return files
    pattern = re.compile(b"|".join(re.escape(each.encode()) for each in sorted(spellings, key=len, reverse=True)))
    clean = dict(files)
    for name, file in files.items():
        if name.endswith(_TEXT_FILES):
            clean[name] = pattern.sub(HIDDEN.encode(), content(file))
    return clean


def _in_json(text: str, ascii_only: bool) -> str:
    return json.dumps(text, ensure_ascii=ascii_only)[1:-1]
