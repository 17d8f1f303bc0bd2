"""Rows and records as a project hands them to `publish`."""

import hashlib


def row(label, number, **changes):
    url = f"https://pictures.example/{label.encode().hex()}/{number}.jpg"
    facts = {"label": label, "step": 1, "query": f"{label} cat", "engine": "openverse", "rank": number, "url": url}
    credit = {"page": "https://pages.example/", "licence": "CC BY 4.0", "author": "Ann", "date": None}
    state = {"local": False, "labelled": False, "thumbnail": None, "status": "kept", "reason": ""}
    return facts | credit | state | {"hash": hashlib.sha256(url.encode()).hexdigest()} | changes


def rows_of(*labels, each=2):
    return [row(label, number) for label in labels for number in range(each)]


def links_of(shared):
    return [link for batch in shared.batches() for link in batch]


def record_of(rows, evaluation=None, stock=True, **settings):
    classes = {}
    for each in rows:
        blank = {"found": 0, "downloaded": 0, "kept": 0, "dropped": {}, "queries": [each["query"]], "searches": []}
        counts = classes.setdefault(each["label"], blank | {"local": 0, "own": 0})
        counts["found"] += 1
        counts["downloaded"] += 1
        if each["status"] == "kept":
            counts["kept"] += 1
        else:
            counts["dropped"][each["reason"]] = counts["dropped"].get(each["reason"], 0) + 1
    usual = {"suffix": ["cat"], "per_class": 2, "backbone": ["facebook/dinov2-small"], "head": "gda", "clean": "auto"}
    return {
        "settings": usual | settings,
        "classes": classes,
        "evaluation": evaluation,
        "estimate": None,
        "why_no_estimate": "it takes more pictures",
        "stock": stock,
        "screened": True,
        "warnings": [],
    }
