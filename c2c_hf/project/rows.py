"""The one table that users see: hits, joined with their pictures, the user's decisions and the last verdicts."""

from typing import TYPE_CHECKING

from c2c_hf.project.state import LABELLED, Row, State
from c2c_hf.search.licences import allowed_licences, licence_code

if TYPE_CHECKING:
    import datasets

KEPT, DROPPED, FAILED = "kept", "dropped", "failed"

_FAILURES = {
    "dead": "dead link",
    "passing": "no answer",
    "opted-out": "opted out",
    "refused": "refused address",
}
_TYPES = {
    "string": "label status reason detail url hash query engine thumbnail page licence author date decision found_as",
    "int64": "step rank",
    "float64": "weight score",
    "bool": "local labelled",
}


def join(state: State) -> list[Row]:
    """A row for every hit. `candidate` marks those that a fit sees: one for each class and picture."""
    names = {category.id: category.name for category in state.classes}
    pictures = {row["url"]: row for row in state.pictures}
    decisions = {(row["class_id"], row["hash"]): row for row in state.decisions}
    rows = []
    for hit in state.hits:
        picture = pictures[hit["url"]]
        labelled = hit["engine"] == LABELLED
        decision = {} if labelled else decisions.get((hit["class_id"], picture["hash"]), {})
        label_id = hit["class_id"] if decision.get("to") is None else decision["to"]
        rows.append(
            hit
            | {"label": names[label_id], "label_id": label_id, "found_as": names[hit["class_id"]]}
            | {"hash": picture["hash"], "detail": picture["detail"], "labelled": labelled, "candidate": False}
            | {"decision": decision.get("action"), "weight": 0.0, "score": None}
            | {"status": DROPPED if picture["hash"] else FAILED}
            | {"reason": "" if picture["hash"] else _FAILURES.get(picture["status"], picture["status"])}
        )
    _judge([row for row in rows if row["hash"]], state)
    return rows


def licensed(row: Row, licence: str | None) -> bool:
    """The user's own pictures need no licence."""
    return not licence or row["engine"] == LABELLED or licence_code(row["licence"]) in allowed_licences(licence)


def public(row: Row) -> Row:
    return {name: row[name] for names in _TYPES.values() for name in names.split()}


def as_dataset(rows: list[Row]) -> "datasets.Dataset":
    import datasets

    features = {name: datasets.Value(kind) for kind, names in _TYPES.items() for name in names.split()}
    columns = {name: [row[name] for row in rows] for name in features}
    return datasets.Dataset.from_dict(columns, datasets.Features(features))


def _judge(rows: list[Row], state: State) -> None:
    verdicts = {(row["class_id"], row["hash"]): row for row in state.verdicts}
    seen = set()
    # Of several rows with one picture, the one that the user vouches for stands for them all.
    for row in sorted(rows, key=lambda row: (not row["labelled"], row["decision"] is None)):
        key = row["label_id"], row["hash"]
        verdict = verdicts.get(key, {"weight": 0.0, "score": None, "reason": "not trained on yet"})
        row["score"] = verdict["score"]
        if row["decision"] == "drop":
            row["reason"], row["score"] = "dropped by you", 0.0
        elif not licensed(row, state.settings.licence):
            row["reason"], row["score"] = "licence", 0.0
        elif key in seen:
            row["reason"] = "duplicate"
        else:
            seen.add(key)
            vouched = row["labelled"] or row["decision"]
            weight = max(verdict["weight"], 1.0) if vouched else verdict["weight"]
            row.update(candidate=True, weight=weight, status=KEPT if weight else DROPPED)
            row["reason"] = "" if weight else verdict["reason"]
