"""Class names, with their suffixes and queries, from a text, CSV, parquet, YAML or JSON file."""

import difflib
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from c2c_hf.core.classlist import MAX_CLASSES, MAX_QUERIES, ClassSpec, check_classes, class_key
from c2c_hf.core.messages import C2CError
from c2c_hf.readers.tables import Header, find_header, read_lines, read_table, read_yaml, rows_below, split_lines

MAX_FILE_BYTES = 4_000_000
MAX_LINES = 200_000

_ALIASES = {
    "name": ("names", "class_name", "class_names", "classname", "label", "labels", "class", "classes", "category"),
    "suffix": ("suffixes",),
    "query": ("queries", "synonym", "synonyms"),
}
_FIELDS = {header: field for field, others in _ALIASES.items() for header in (field, *others)}


def read_classes(path: Path | str) -> list[ClassSpec]:
    """The classes of a text, CSV, TSV, parquet, YAML or JSON file, checked and in the file's order."""
    path = Path(path)
    kind = path.suffix.lower()
    if kind in (".yaml", ".yml", ".json"):
        specs = _from_yaml(read_yaml(path, as_text=True), path)
    elif kind == ".parquet":
        specs = _from_rows(read_table(path, ["name"], _ALIASES), path)
    else:
        specs = _from_lines(read_lines(path, MAX_FILE_BYTES), path, is_table=kind in (".csv", ".tsv"))
    if not specs:
        raise C2CError(f"{path} names no class; write one name on each line.")
    # Beside a row with a synonym, a row with no query stands for the name itself.
    with_queries = {class_key(spec.name) for spec in specs if spec.queries}
    return check_classes(
        replace(spec, queries=(spec.name,)) if not spec.queries and class_key(spec.name) in with_queries else spec
        for spec in specs
    )


def _from_lines(lines: list[str], path: Path, is_table: bool) -> list[ClassSpec]:
    if len(lines) > MAX_LINES:
        raise C2CError(f"{path} has over {MAX_LINES:,} lines, and the limit is {MAX_CLASSES:,} classes; split it.")
    header = find_header(lines, ["name"], _ALIASES)
    if header and sum(map(bool, header.columns)) > 1 and _is_header(header, lines, path, is_table):
        return _from_rows(rows_below(header, lines, path), path)
    # What is left has one column.
    lines = ["\n" if _is_blank(line) else line for line in lines]
    if header and _is_header(header, lines, path, is_table):
        if is_table:
            return _from_rows(rows_below(header, lines, path), path)
        lines[header.line] = "\n"
    filled = [number for number, line in enumerate(lines) if line.strip()]
    delimiter = next((mark for mark in "\t;" if any(mark in lines[number] for number in filled[:1])), ",")
    if is_table or delimiter != ",":
        rows = [(number, list(filter(None, cells))) for number, cells in split_lines(lines, delimiter, path)]
    else:  # In plain text, commas and quotes belong to the name.
        rows = [(number + 1, [lines[number].strip().rstrip(",;")]) for number in filled]
    if len(rows) == 1:
        if not (is_table or header) and delimiter == "," and "," in rows[0][1][0]:
            raise C2CError(f"{path} is one line with commas, which may be one class or several; write one on a line.")
        return [ClassSpec(name) for name in rows[0][1]]
    for number, cells in rows:
        if len(cells) > 1 or "\t" in cells[0]:
            raise C2CError(f"{path}, line {number} has several columns; add a header row such as name,suffix,query.")
    return [ClassSpec(cells[0]) for _, cells in rows]


def _is_blank(line: str) -> bool:
    """Empty cells, or a comment. `#2 pencil` is a name."""
    return not line.strip().strip(",; \t") or bool(re.match(r"\s*#(\s|#|$)", line))


def _is_header(header: Header, lines: list[str], path: Path, is_table: bool) -> bool:
    """Whether a line that reads like a header is one; `label` and `class` are also names of classes."""
    if all(map(_is_blank, lines[: header.line])) or sum(column in _ALIASES for column in header.columns) > 1:
        return True
    if not is_table:
        return False
    if sum(map(bool, header.columns)) > 1:
        return True
    if "name" not in lines[header.line].lower():
        return False
    if _is_blank(lines[header.line - 1]) or lines[header.line - 1].lower().startswith("sep="):
        return True
    raise C2CError(f"{path}, line {header.line + 1} may be the header or a class; put the header on the first line.")


def _from_rows(rows: list[dict[str, str]], path: Path) -> list[ClassSpec]:
    for column in rows[0] if rows else ():
        if column not in _FIELDS and (meant := difflib.get_close_matches(column, ("suffix", "query"), 1, 0.8)):
            raise C2CError(f"{path}: the column {column!r} would be ignored; call it {meant[0]}, or something else.")
    specs = []
    for row in rows:
        if "\n" in row["name"]:
            raise C2CError(f"{path}: the name {row['name'][:40]!r} has a line break; remove it, or check its quotes.")
        suffix, query = row.get("suffix", ""), row.get("query", "")
        if row["name"]:
            specs.append(ClassSpec(row["name"], _several(suffix), _several(query)))
        elif suffix or query:
            raise C2CError(f"{path}: the row with {(query or suffix)[:40]!r} has no name; fill it in or delete it.")
    return specs


def _several(cell: str) -> tuple[str, ...]:
    return tuple(part for part in re.split(r"[|;\n]", cell) if part.strip())


def _from_yaml(document: Any, path: Path) -> list[ClassSpec]:
    shared: tuple[str, ...] = ()
    if isinstance(document, dict):
        keys = {class_key(key): value for key, value in document.items()}
        listed = next((key for key in ("classes", "names") if isinstance(keys.get(key), list | dict)), None)
        if listed:
            if unknown := set(keys) - {listed, "suffix"}:
                raise C2CError(f"{path}: unknown key {min(unknown)!r}; beside {listed} there may only be suffix.")
            document, shared = keys[listed], _texts(keys.get("suffix", ""), path)
    if isinstance(document, dict) and list(document) == [str(number) for number in range(len(document))]:
        document = list(document.values())  # `0: cat`, as in a model's id2label.
    if isinstance(document, dict) and "name" not in map(class_key, document):
        specs = [_named_entry(name, value, path) for name, value in document.items()]
    elif isinstance(document, list):
        specs = [_entry(item, path) for item in document if item != ""]
    elif document:
        raise C2CError(f"{path} is not a YAML list; start each name's line with '- ', or name the file .txt.")
    else:
        specs = []
    return [replace(spec, suffixes=spec.suffixes or shared) for spec in specs]


def _entry(item: Any, path: Path) -> ClassSpec:
    if isinstance(item, str):
        return ClassSpec(item)
    if not isinstance(item, dict):
        raise C2CError(f"{path} has a list inside the list of classes; each entry is a name, or has a name key.")
    if len(item) == 1 and class_key(next(iter(item))) not in _FIELDS:
        return _named_entry(*next(iter(item.items())), path)
    fields = {}
    for key, value in item.items():
        if (header := class_key(key).replace(" ", "_")) not in _FIELDS:
            raise C2CError(f"{path}: unknown key {key[:40]!r} in a class; use name, suffix and query.")
        fields[_FIELDS[header]] = _texts(value, path)
    if len(fields.get("name", ())) != 1:
        raise C2CError(f"{path}: an entry has no name, or several; give each one name.")
    return ClassSpec(fields["name"][0], fields.get("suffix", ()), fields.get("query", ()))


def _named_entry(name: str, value: Any, path: Path) -> ClassSpec:
    """`NAME: QUERY`, `NAME: [QUERIES]` or `NAME: {suffix: ..., query: ...}`."""
    return _entry({"name": name, **(value if isinstance(value, dict) else {"query": value})}, path)


def _texts(value: Any, path: Path) -> tuple[str, ...]:
    values = value if isinstance(value, list) else [value]
    if len(values) > MAX_QUERIES or not all(isinstance(text, str) for text in values):
        raise C2CError(f"{path}: a name, suffix or query must be text, or a list of at most {MAX_QUERIES} texts.")
    return tuple(text for text in values if text not in ("", "~", "null"))
