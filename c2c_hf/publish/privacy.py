"""What may leave this machine. Everything published is picked by name here, so a new field is private by default."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from c2c_hf.core.network import is_hub_id
from c2c_hf.publish.leaks import carries_secret, names_private_host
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
SIGNED = "carries a signature or token"
PRIVATE_HOST = "at a private address"


@dataclass(frozen=True)
class Links:
    """The pictures that a model learned from, as far as they can be published."""

    rows: list[dict[str, Any]]
    left_out: dict[str, int]  # Pictures, by reason.
    blanked: dict[str, int]  # Page and thumbnail links taken out of `rows`, by reason.


def public_links(rows: Iterable[Row], *, pushed: bool = False) -> Links:
    """Links that are `pushed` go to the Hub, where a private address is a leak too. An export stays on this machine."""
    links = []
    left_out: Counter[str] = Counter()
    blanked: Counter[str] = Counter()
    for row in rows:
        if row["status"] != "kept":
            continue
        if reason := why_private(row, pushed=pushed):
            left_out[reason] += 1
            continue
        link = link_row(row)
        for column in ("page", "thumbnail"):
            if row.get(column) and (reason := why_withheld(row[column], pushed=pushed)):
                link[column] = None
                blanked[reason] += 1
        links.append(link)
    return Links(links, dict(left_out), dict(blanked))


def why_private(row: Row, *, pushed: bool = False) -> str | None:
    if row.get("labelled"):
        return LABELLED
    if row.get("local"):
        return FROM_FOLDER
    return why_withheld(row["url"], pushed=pushed)


def why_withheld(value: object, *, pushed: bool = False) -> str | None:
    link = public_link(value)
    if link is None:
        return PRIVATE_LINK
    if carries_secret(link):
        return SIGNED
    return PRIVATE_HOST if pushed and names_private_host(link) else None


def link_row(row: Row) -> dict[str, Any]:
    """The published columns. It also reads other people's datasets, so signed links pass: see `public_links`."""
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
