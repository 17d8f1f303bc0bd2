"""Pages that an engine has given, one JSON file each."""

import hashlib
import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from c2c_hf.core.files import read_json, write_json
from c2c_hf.search.records import Hit, Page, Query


def page_path(folder: Path, address: str, revision: int, query: Query, cursor: Any) -> Path:
    # Without the label, so that a renamed class keeps its searches.
    key = json.dumps([address, asdict(replace(query, label="")), cursor], sort_keys=True, default=str)
    ending = f"-r{revision}.json" if revision > 1 else ".json"
    return folder / (hashlib.sha256(key.encode()).hexdigest()[:32] + ending)


def load_page(path: Path) -> Page | None:
    """None if it is missing or damaged. Whatever the file says, a cached hit never names a local file."""
    try:
        saved = read_json(path)
        return Page([replace(Hit(**hit), local=False) for hit in saved["hits"]], saved["cursor"], saved["notes"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None


def save_page(path: Path, page: Page) -> None:
    write_json(path, {"hits": [asdict(hit) for hit in page.hits], "cursor": page.cursor, "notes": page.notes})
