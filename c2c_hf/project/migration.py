"""Reads a project in format 1, which kept its state in `project.json` and its tables in parquet files."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from c2c_hf.core import advice
from c2c_hf.core.classlist import class_key
from c2c_hf.core.files import read_json
from c2c_hf.core.messages import C2CError
from c2c_hf.download import Outcome
from c2c_hf.download.ledger import LINKS
from c2c_hf.project.own_pictures import end_folder_searches
from c2c_hf.project.results import FitRecord, save_fit
from c2c_hf.project.rows import Rows, is_trusted
from c2c_hf.project.store import (
    DECISIONS,
    LABELLED,
    RESULTS,
    VERDICTS,
    Decision,
    OwnSource,
    State,
    Store,
    StoredHit,
    Verdict,
)


class _DamagedTable(C2CError):
    pass


def copy_format_1(manifest_path: Path, tables: Path, store: Store) -> None:
    """`store` is empty but for the links of the downloader's journal."""
    manifest = read_json(manifest_path)

    def table(name: str) -> Iterator[dict[str, Any]]:
        if name not in manifest["tables"]:
            return
        path = tables / manifest["tables"][name]
        try:
            with pq.ParquetFile(path) as file:
                for batch in file.iter_batches(10_000):
                    yield from batch.to_pylist()
        except (OSError, pa.ArrowException) as error:
            raise _DamagedTable(
                f"{path} is missing or damaged ({' '.join(str(error).split())}). It holds the project's {name}: "
                f"restore it from a backup, or {advice.NEW_PROJECT}."
            ) from error

    try:
        source = manifest["settings"].get("labelled")
        settings = manifest["settings"] | {"labelled": [source] if source else []}
        store.state = State.from_json(manifest | {"settings": settings, "sources": {}})
        hits = (StoredHit(**row) for row in table("hits"))
        store.put_hits(replace(hit, labelled=True, source=source) if hit.engine == LABELLED else hit for hit in hits)
        store.put_outcomes(_outcome(row, store) for row in table("pictures"))
        DECISIONS.put(store.connection, (Decision(**row) for row in table("decisions")))
        store.unlabelled = [row["hash"] for row in table("unlabelled")]
        with suppress(_DamagedTable):  # The next fit makes verdicts again.
            VERDICTS.put(store.connection, (Verdict(**row, trusted=False, labelled=False) for row in table("verdicts")))
        if source:
            store.state.sources[source] = _followed(source, store)
            end_folder_searches(store)
        _note_trust(store)

        fit = manifest["fit"]
        save_fit(
            store,
            FitRecord(
                json.loads(fit.get("inputs", "{}")).get("digest", ""),
                warnings=fit.get("warnings", []),
                stock=fit.get("stock", False),
            ),
        )
        store.write(RESULTS, "confusion", fit.get("confusion", []))
        store.write(RESULTS, "evaluation", manifest["evaluation"])
        if store.state.steps and not manifest["evaluation"]:  # Format 1 kept this figure after the model had changed.
            store.state.steps[-1].test_accuracy = None
    except (AttributeError, KeyError, TypeError) as error:
        raise C2CError(f"{manifest_path} is damaged ({error!r}); restore it from a backup.") from error
    store.save()
    Rows(store).summaries(save=True)


def _outcome(row: dict[str, Any], store: Store) -> Outcome:
    """Format 1 kept each link's outcome in both a table and a journal.

    Only the journal has the thumbnail's link, and the withdrawals that a killed `refresh` found.
    """
    journal = next(LINKS.select(store.connection, "WHERE url = ?", row["url"]), None)
    if journal and (journal.status == "withdrawn" or (row["hash"] and journal.picture == row["hash"])):
        return journal
    status: Any = "lost" if row["detail"] == "the project's copy is missing" else row["status"]
    return Outcome(row["url"], status, row["detail"], row["hash"], row["from_thumbnail"])


def _followed(source: str, store: Store) -> OwnSource:
    """Format 1 knew the folder of a renamed class by the paths of its pictures."""
    names, holders, paths = {each.id: class_key(each.name) for each in store.state.classes}, defaultdict(set), set()
    for hit, _ in store.found("local AND labelled"):
        if Path(hit.url).parent.is_relative_to(source):
            keys = tuple(map(class_key, Path(hit.url).parent.relative_to(source).parts))
            paths.add((hit.class_id, keys))
            for key in keys:
                holders[key].add(hit.class_id)
    classes: dict[str, int | None] = {}
    for id, keys in paths:
        if names[id] not in keys:  # Its folder is the outermost that holds no other class.
            classes |= dict.fromkeys([key for key in keys if holders[key] == {id}][:1], id)
    return OwnSource(classes=classes)


def _note_trust(store: Store) -> None:
    """Format 1 did not record which pictures a fit trusted. Take those that are trusted now and were kept then."""
    rows = Rows(store)
    for category in store.state.classes:
        trusted = [row for row in rows.of_class(category.id) if row["candidate"] and is_trusted(row)]
        store.connection.executemany(
            "UPDATE verdicts SET trusted = 1, labelled = ? WHERE class_id = ? AND hash = ? AND weight > 0",
            [(row["labelled"], category.id, row["hash"]) for row in trusted],
        )
