"""From a project's rows to its saved model. All is refitted from cached features, so nothing is forgotten."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial

import numpy as np

from c2c_hf import __version__
from c2c_hf.core.classlist import class_key
from c2c_hf.core.examples import Examples
from c2c_hf.core.messages import C2CError, Progress
from c2c_hf.embed import Backbone
from c2c_hf.fit import Fit, fit
from c2c_hf.model import save_model
from c2c_hf.model.folder import loads_in_stock_pipeline
from c2c_hf.project.folder import Folder
from c2c_hf.project.record import CARD, card
from c2c_hf.project.rows import join
from c2c_hf.project.state import Category, Row, State
from c2c_hf.report.sheet import contact_sheet
from c2c_hf.report.summary import sheet_sections

# In the model folder, so that a run killed between saving the model and the state is noticed.
_INPUTS = "inputs.json"


class TooFewClasses(C2CError):
    pass


def commit(folder: Folder, state: State, progress: Progress) -> None:
    """Fit again if what the model is made from has changed, then save the state."""
    classes, rows = training_rows(state)
    if len(classes) < 2:
        raise TooFewClasses("Fewer than two classes would have pictures; learn another class, or keep some pictures.")
    backbones = [Backbone.open(name) for name in state.settings.backbone]
    inputs = json.dumps({"digest": _digest(state, classes, rows, backbones)})
    marker = folder.model / _INPUTS
    if not (state.fit.get("inputs") == inputs and marker.is_file() and marker.read_text("utf-8") == inputs):
        examples = examples_of(folder, state, classes, rows, backbones, progress)
        result = _fitted(folder, state, examples, backbones, progress)
        _note(state, rows, examples, result)
        state.fit |= {"inputs": inputs, "stock": loads_in_stock_pipeline(backbones, result.head)}
        contact_sheet(sheet_sections([each.name for each in state.classes], join(state), folder.pictures), folder.sheet)
        progress("save", 0, 1)
        files = {_INPUTS: inputs, CARD: card(state)}
        save_model(
            folder.model,
            backbones,
            result.head,
            examples.names,
            novelty=result.novelty,
            tuned=result.tuned,
            extra_files=files,
        )
        folder.save(state)
        progress("save", 1, 1)
    elif state != folder.load():
        folder.save(state)


def training_rows(state: State) -> tuple[list[Category], list[Row]]:
    """Sorted, so that the order in which classes and pictures arrived leaves no trace in the model."""
    rows = [row for row in join(state) if row["candidate"]]
    filled = {row["label_id"] for row in rows}
    classes = sorted((each for each in state.classes if each.id in filled), key=lambda each: class_key(each.name))
    place = {category.id: index for index, category in enumerate(classes)}
    return classes, sorted(rows, key=lambda row: (place[row["label_id"]], row["hash"]))


def examples_of(
    folder: Folder,
    state: State,
    classes: Sequence[Category],
    rows: Sequence[Row],
    backbones: Sequence[Backbone],
    progress: Progress,
) -> Examples:
    place = {category.id: index for index, category in enumerate(classes)}
    pictures = [folder.pictures.get(row["hash"]) for row in rows]
    embed = partial(Backbone.features, pictures=pictures, exact=False, cache=folder.features, progress=progress)
    cleaning = state.settings.clean_backbone
    return Examples(
        names=[category.name for category in classes],
        suffixes=[category.suffix for category in classes],
        labels=np.array([place[row["label_id"]] for row in rows]),
        features=[embed(backbone) for backbone in backbones],
        trusted=np.array([_trusted(row) for row in rows]),
        labelled=np.array([row["labelled"] for row in rows]),
        pictures=pictures,
        cleaning_features=embed(Backbone.open(cleaning)) if cleaning else None,
    )


def _trusted(row: Row) -> bool:
    return bool(row["labelled"] or row["decision"])


def _fitted(folder: Folder, state: State, examples: Examples, backbones: Sequence[Backbone], progress: Progress) -> Fit:
    result = fit(examples, state.settings.tuning, network=backbones[0].classifier, progress=progress)
    if not state.unlabelled:
        return result
    pictures = [folder.pictures.get(row["hash"]) for row in state.unlabelled]
    unlabelled = [each.features(pictures, exact=True, cache=folder.features, progress=progress) for each in backbones]
    from c2c_hf.adapt import adapt_fit

    return adapt_fit(result, examples, unlabelled)


def _note(state: State, rows: Sequence[Row], examples: Examples, result: Fit) -> None:
    verdicts = result.verdicts
    state.verdicts = [
        {"class_id": row["label_id"], "hash": row["hash"], "weight": weight, "reason": reason, "score": score}
        for row, weight, reason, score in zip(
            rows, verdicts.weights.tolist(), verdicts.reasons, verdicts.scores.tolist(), strict=True
        )
    ]
    filled = set(examples.names)
    empty = [
        f"{each.name!r} has no pictures left and is not in the model."
        for each in state.classes
        if each.name not in filled
    ]
    confusion = json.loads(json.dumps(result.confusion))
    state.fit = {"warnings": [*result.warnings, *empty], "confusion": confusion}
    state.evaluation = None  # It was of another model.
    if state.steps and confusion:
        agreeing = sum(count for true, said, count in confusion if true == said)
        state.steps[-1] |= {"held_out_accuracy": agreeing / sum(count for *_, count in confusion)}


def _digest(state: State, classes: Sequence[Category], rows: Sequence[Row], backbones: Sequence[Backbone]) -> str:
    inputs = [
        __version__,
        asdict(state.settings.tuning),
        [(backbone.encoder.fingerprint, str(backbone.route(exact=False))) for backbone in backbones],
        state.settings.clean_backbone,
        [(category.id, category.name, category.suffix) for category in classes],
        [(row["label_id"], row["hash"], row["labelled"], _trusted(row)) for row in rows],
        state.unlabelled,
    ]
    return hashlib.sha256(json.dumps(inputs).encode()).hexdigest()
