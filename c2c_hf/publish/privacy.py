"""What may leave this machine. Everything published is picked by name here, so a new field is private by default."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from c2c_hf.core.network import is_hub_id
from c2c_hf.download.connections import is_public
from c2c_hf.search.records import web_link

Row = Mapping[str, Any]
Record = Mapping[str, Any]

COLUMNS = {
    "url": "string",
    "label": "string",
    "step": "int64",
    "query": "string",
    "engine": "string",
    "rank": "int64",
    "page": "string",
    "licence": "string",
    "author": "string",
    "date": "string",
    "thumbnail": "string",
    "hash": "string",
}
EXPORTED_SETTINGS = {"suffix": str, "per_class": int, "backbone": str, "head": str, "clean": str}

LABELLED = "own labelled pictures"
FROM_FOLDER = "from a local folder"
PRIVATE_LINK = "behind a password or a search engine's proxy"


@dataclass(frozen=True)
class Links:
    """The pictures that a model learned from, as far as they can be published."""

    rows: list[dict[str, Any]]
    left_out: dict[str, int]  # By reason.


def public_links(rows: Iterable[Row]) -> Links:
    links = []
    left_out: Counter[str] = Counter()
    for row in rows:
        if row["status"] != "kept":
            continue
        if reason := why_private(row):
            left_out[reason] += 1
        else:
            links.append(link_row(row))
    return Links(links, dict(left_out))


def why_private(row: Row) -> str | None:
    if row.get("labelled"):
        return LABELLED
    if row.get("local"):
        return FROM_FOLDER
    return None if public_link(row["url"]) else PRIVATE_LINK


def link_row(row: Row) -> dict[str, Any]:
    link = {column: row.get(column) for column in COLUMNS}
    link.update(
        engine=engine_name(link["engine"]), page=public_link(link["page"]), thumbnail=public_link(link["thumbnail"])
    )
    return link


def engine_name(spec: str | None) -> str | None:
    """What follows the colon is a path, or the address of the user's SearXNG."""
    return spec.partition(":")[0] if spec else None


def public_link(value: object) -> str | None:
    """An http(s) link that gives away neither a password nor a SearXNG's address."""
    link = web_link(value)
    return None if link is None or urlsplit(link).path.endswith("/image_proxy") else link


def looks_internal(link: str) -> bool:
    """Judged from the spelling alone, for a warning: publishing looks up no names."""
    host = urlsplit(link).hostname or ""
    try:
        return not is_public(host)
    except ValueError:
        return "." not in host or host.endswith((".local", ".internal", ".lan", ".localhost"))


def hub_id(value: object) -> str | None:
    """`value`, if it names a repository on the Hub and no folder here."""
    if isinstance(value, str) and is_hub_id(value, bare=True) and not Path(value).exists():
        return value
    return None


def public_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Also the filter for a stranger's settings, which must not name a folder here or lift a guard."""
    public = {}
    for name in EXPORTED_SETTINGS:
        value = settings.get(name)
        values = list(value) if isinstance(value, list | tuple) and name in ("suffix", "backbone") else [value]
        if values and all(_may_leave(name, each) for each in values):
            public[name] = values[0] if len(values) == 1 else values
    return public


def _may_leave(name: str, value: object) -> bool:
    return bool(hub_id(value)) if name == "backbone" else type(value) is EXPORTED_SETTINGS[name]
