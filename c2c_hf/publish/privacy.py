"""What may leave this machine. Everything published is picked by name here, so a new field is private by default."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any, Self, TypedDict, cast
from urllib.parse import urlsplit

from c2c_hf.core.classlist import CATCH_ALLS
from c2c_hf.core.network import is_hub_id
from c2c_hf.publish.leaks import carries_secret, is_plain, names_private_host
from c2c_hf.report.records import Row
from c2c_hf.search.records import web_link

EXPORTED_SETTINGS = {"suffix": str, "per_class": int, "backbone": str, "head": str, "clean": str}

LABELLED = "own labelled pictures"
FROM_FOLDER = "from a local folder"
PRIVATE_LINK = "behind a password or a search engine's proxy"
SIGNED = "carries a signature or token"
PRIVATE_HOST = "at a private address"


class SharedLink(TypedDict):
    """One row of a links-only dataset. In someone else's, only `url` and `label` are sure to be there."""

    url: str
    label: str
    step: int | None
    query: str | None
    engine: str | None
    rank: int | None
    page: str | None
    licence: str | None
    author: str | None
    date: str | None
    thumbnail: str | None
    hash: str | None


@dataclass
class LinkCounts:
    """What the cards and the warnings say of some rows' links."""

    published: dict[str, int] = field(default_factory=dict)  # By label.
    engines: dict[str, int] = field(default_factory=dict)
    licences: dict[str, int] = field(default_factory=dict)
    left_out: dict[str, int] = field(default_factory=dict)  # Kept pictures with no link to publish, by reason.
    blanked: dict[str, int] = field(default_factory=dict)  # Page and thumbnail links taken out of a row, by reason.
    web: dict[str, int] = field(default_factory=dict)  # All results from the web, kept or not, by engine.

    @property
    def links(self) -> int:
        return sum(self.published.values())

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        sums: dict[str, Counter[str]] = {name: Counter() for name in vars(cls())}
        for part in parts:
            for name, counts in vars(part).items():
                sums[name].update(counts)
        return cls(**sums)


def public_links(rows: Iterable[Row], counts: LinkCounts, *, pushed: bool = False) -> Iterator[SharedLink]:
    """The links of the kept pictures, as far as they can be published. Each row is added to `counts` as it passes.

    Links that are `pushed` go to the Hub, where a private address is a leak too. An export stays on this machine.
    """

    def count(counter: dict[str, int], name: str) -> None:
        counter[name] = counter.get(name, 0) + 1

    for row in rows:
        if not row["local"]:
            count(counts.web, row["engine"])
        if row["status"] != "kept":
            continue
        if reason := why_private(row, pushed=pushed):
            count(counts.left_out, reason)
            continue
        link = _columns(row)
        for column in ("page", "thumbnail"):
            if row[column] and (reason := why_withheld(row[column], pushed=pushed)):
                link[column] = None
                count(counts.blanked, reason)
        count(counts.published, link["label"])
        count(counts.engines, link["engine"] or "not recorded")
        count(counts.licences, link["licence"] or "not stated")
        yield link


def count_links(rows: Iterable[Row], *, pushed: bool = False) -> LinkCounts:
    counts = LinkCounts()
    for _ in public_links(rows, counts, pushed=pushed):
        pass
    return counts


def why_private(row: Row, *, pushed: bool = False) -> str | None:
    if row["labelled"]:
        return LABELLED
    if row["local"]:
        return FROM_FOLDER
    return why_withheld(row["url"], pushed=pushed)


def why_withheld(value: object, *, pushed: bool = False) -> str | None:
    if not pushed and isinstance(value, str) and is_plain(value):
        return None
    link = public_link(value)
    if link is None:
        return PRIVATE_LINK
    if carries_secret(link):
        return SIGNED
    return PRIVATE_HOST if pushed and names_private_host(link) else None


def link_row(row: Mapping[str, Any]) -> SharedLink:
    """A row of someone else's dataset. A signed link passes, since they have published it already."""
    link = _columns(row)
    return link | {"page": public_link(link["page"]), "thumbnail": public_link(link["thumbnail"])}


def _columns(row: Mapping[str, Any]) -> SharedLink:
    link = {column: row.get(column) for column in SharedLink.__annotations__}
    return cast(SharedLink, link | {"engine": engine_name(link["engine"])})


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
    public: dict[str, Any] = {}
    for name in EXPORTED_SETTINGS:
        value = settings.get(name)
        values = list(value) if isinstance(value, list | tuple) and name in ("suffix", "backbone") else [value]
        if values and all(_may_leave(name, each) for each in values):
            public[name] = values[0] if len(values) == 1 else values
    names = settings.get("catch_all")
    if isinstance(names, list) and names != list(CATCH_ALLS) and all(isinstance(name, str) for name in names):
        public["catch_all"] = ["", *filter(None, names)]  # The "" clears those that are catch-alls by default.
    if "head" in public:  # It may be the path of a Python file.
        public["head"] = PureWindowsPath(public["head"]).name
    return public


def _may_leave(name: str, value: object) -> bool:
    return bool(hub_id(value)) if name == "backbone" else type(value) is EXPORTED_SETTINGS[name]
