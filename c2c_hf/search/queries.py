"""From a class to the queries that find it."""

import re
from collections.abc import Sequence
from datetime import date

from c2c_hf.core.classlist import ClassSpec
from c2c_hf.core.messages import C2CError
from c2c_hf.readers.tables import lies_within, parse_date
from c2c_hf.search.licences import allowed_licences
from c2c_hf.search.records import Query

When = date | int | str | None
Licence = str | Sequence[str] | None


def queries_for(spec: ClassSpec, since: When = None, until: When = None, licence: Licence = None) -> list[Query]:
    """Each of the class's queries (or else its name) with each of its suffixes."""
    filters = parse_filters(since, until, licence)
    # A leading dash excludes a word. Someone who writes a query may mean that; a name does not.
    subjects = spec.queries or (re.sub(r"(?<!\S)-+", "", spec.name.replace("_", " ")),)
    queries = (
        Query(spec.name, _text(subject, suffix) or spec.name, suffix, *filters)
        for suffix in spec.suffixes or ("",)
        for subject in subjects
    )
    return list(dict.fromkeys(queries))


def parse_filters(since: When, until: When, licence: Licence) -> tuple[date | None, date | None, str | None]:
    first = parse_date(since) if since else None
    last = parse_date(until, end=True) if until else None
    if first and last and first > last:
        raise C2CError(f"The date range starts ({first}) after it ends ({last}); swap --since and --until.")
    if not licence:
        return first, last, None
    licence = licence if isinstance(licence, str) else ",".join(licence)
    allowed_licences(licence)
    return first, last, licence


def in_range(period: str, query: Query) -> bool:
    return lies_within(period, query.since, query.until)


def _text(subject: str, suffix: str) -> str:
    repeats = f" {subject}".casefold().endswith(f" {suffix}".casefold())
    text = subject if repeats else f"{subject} {suffix}"
    # To DuckDuckGo and SearXNG, words that start with these are commands, and one turns safe search off.
    return " ".join(re.sub(r"(?<!\S)(-?)[-!:<]*[!:<]", r"\1", text).split())
