"""Model, dataset and Space cards: the templates in `cards/`, filled from what a run recorded."""

import html
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import jinja2
import yaml

from c2c_hf import __version__
from c2c_hf.core.messages import listed
from c2c_hf.publish.privacy import LinkCounts, hub_id, public_settings
from c2c_hf.publish.resources import resource
from c2c_hf.report.estimate import class_figure, sentences
from c2c_hf.report.records import Evaluation, Record, origin
from c2c_hf.search import notices

TAGS = ["c2c-hf", "webly-supervised", "arxiv:2311.11293"]


class Markdown(str):
    """Our own markup. Every other value is escaped on its way into a card."""


def model_card(
    record: Record, counts: LinkCounts, repo: str | None = None, *, space: bool = True, onnx: bool = False
) -> str:
    """With `repo`, the card links to the dataset and the Space of that name; without, it suits the local folder."""
    backbone = public_settings(record["settings"]).get("backbone", [])
    backbones = [backbone] if isinstance(backbone, str) else backbone
    metadata = {
        "library_name": "transformers" if record["stock"] else "c2c-hf",
        "pipeline_tag": "image-classification",
        "tags": TAGS,
        "base_model": backbones,
        "base_model_relation": "finetune" if len(backbones) == 1 else None,
        "datasets": [repo] if repo and counts.links else None,
        "model-index": _model_index(record["evaluation"], repo),
    }
    return render(
        "model.md",
        metadata,
        **_run_facts(record, counts, repo),
        backbones=backbones,
        stock=record["stock"],
        several_backbones=len(record["settings"].get("backbone", [])) > 1,
        evaluation=record["evaluation"],
        estimate=record["estimate"],
        estimate_sentences=sentences(record["estimate"], record["why_no_estimate"]),
        test=hub_id(record["evaluation"] and record["evaluation"]["test"]),
        space=space,
        onnx=onnx,
    )


def dataset_card(
    record: Record, counts: LinkCounts, data_file: str, repo: str | None = None, *, space: bool = True
) -> str:
    configs = [{"config_name": "default", "data_files": [{"split": "train", "path": data_file}]}]
    metadata = dataset_metadata(counts.links, configs)
    return render("dataset.md", metadata, **_run_facts(record, counts, repo), space=space)


def dataset_metadata(size: int, configs: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    sizes = {10**3: "n<1K", 10**4: "1K<n<10K", 10**5: "10K<n<100K", 10**6: "100K<n<1M", 10**7: "1M<n<10M"}
    return {
        "license": "unknown",  # Each picture has its own, and most engines do not say which.
        "task_categories": ["image-classification"],
        "annotations_creators": ["machine-generated"],
        "size_categories": [next((name for limit, name in sizes.items() if size < limit), "10M<n<100M")],
        "tags": TAGS,
        "configs": configs,
    }


def source_facts(counts: LinkCounts, screened: bool) -> dict[str, Any]:
    """What `_sources.md` and `_limits.md` show."""
    return {
        "links": counts.links,
        "engines": Counter(counts.engines).most_common(),
        "licences": Counter(counts.licences).most_common(),
        "notices": notices([*counts.engines, *counts.web]),
        "screened": screened if counts.web else None,
    }


def render(template: str, metadata: Mapping[str, Any], **facts: Any) -> str:
    front = yaml.safe_dump({key: value for key, value in metadata.items() if value not in (None, [])}, sort_keys=False)
    return f"---\n{front}---\n\n" + _templates().get_template(template).render(version=__version__, **facts)


def as_text(value: object) -> str:
    """Names, queries and licences come from users and the web: none may become markup, a link or a new line."""
    if isinstance(value, Markdown):
        return value
    escaped = re.sub(r"[\\`*_\[\]|~$#@]|:(?=\S)|(?<=www)\.", r"\\\g<0>", " ".join(str(value).split()))
    return html.escape(escaped, quote=False)


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(resource("cards")),
        undefined=jinja2.StrictUndefined,
        finalize=as_text,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters.update(verbatim=Markdown, count="{:,}".format, percent="{:.1%}".format, class_figure=class_figure)
    templates.filters.update(origin=origin, listed=lambda names: listed(names, 20, str))
    return templates


def _run_facts(record: Record, counts: LinkCounts, repo: str | None) -> dict[str, Any]:
    dropped: Counter[str] = Counter()
    for of_class in record["classes"].values():
        dropped.update(of_class["dropped"])
    return {
        "repo": repo,
        "settings": public_settings(record["settings"]),
        "classes": list(record["classes"].items()),
        "published": Counter(counts.published),
        "origins": Counter(map(origin, record["classes"].values())).most_common(),
        "searched": any(each["found"] > each["local"] for each in record["classes"].values()),
        "own": sum(each["own"] for each in record["classes"].values()),
        "unlinked": [name for name in record["classes"] if not counts.published.get(name)],
        "dropped": dropped.most_common(),
        "left_out": counts.left_out,
        "blanked": counts.blanked,
        **source_facts(counts, record["screened"]),
    }


def _model_index(evaluation: Evaluation | None, repo: str | None) -> list[dict[str, Any]] | None:
    if not evaluation:
        return None
    test = hub_id(evaluation["test"])
    result = {
        "task": {"type": "image-classification"},
        "dataset": {"name": test or "A private test set", "type": test or "private"},
        "metrics": [{"type": "accuracy", "name": "Accuracy", "value": round(float(evaluation["accuracy"]), 4)}],
    }
    return [{"name": repo.partition("/")[2] if repo else "model", "results": [result]}]
