"""A timeline: which classes arrive in which year, and what to search for."""

from dataclasses import dataclass
from pathlib import Path

from c2c_hf.core.classlist import ClassSpec, check_classes, class_key
from c2c_hf.core.messages import C2CError
from c2c_hf.publish.resources import resource
from c2c_hf.readers.tables import parse_date, read_table

EVOTRENDS = resource("evotrends/timeline.csv")

_ALIASES = {"name": ("class_name", "label", "class", "product"), "query": ("queries", "search")}


@dataclass(frozen=True)
class Arrival:
    year: int
    spec: ClassSpec


def read_timeline(path: Path = EVOTRENDS) -> list[Arrival]:
    """A table with `year`, `name` and optionally `query`, in order of year. A class's further rows add queries."""
    years: dict[str, int] = {}
    specs = []
    for row in read_table(path, ["year", "name"], _ALIASES):
        if not row["name"]:
            raise C2CError(f"{path}: a row of year {row['year'][:40]!r} has no name. Fill it in or delete the row.")
        (spec,) = check_classes([ClassSpec(row["name"], queries=(row.get("query") or row["name"],))])
        year = _year(row["year"], spec.name, path)
        if (first := years.setdefault(class_key(spec.name), year)) != year:
            raise C2CError(f"{path}: {spec.name!r} is in both {first} and {year}. Keep the year in which it arrives.")
        specs.append(spec)
    if len(years) < 2:
        raise C2CError(f"{path} has fewer than two classes. Give each a row with its year and name.")
    arrivals = [Arrival(years[class_key(spec.name)], spec) for spec in check_classes(specs)]
    return sorted(arrivals, key=lambda arrival: arrival.year)


def _year(cell: str, name: str, path: Path) -> int:
    try:
        return parse_date(cell).year
    except C2CError:
        raise C2CError(f"{path}: the year of {name!r} is {cell[:40]!r}. Write four digits, such as 2007.") from None
