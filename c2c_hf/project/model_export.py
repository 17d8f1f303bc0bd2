"""Exports a project's model in ONNX, and measures what that loses on pictures that are held out for the purpose."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from c2c_hf.core import advice
from c2c_hf.core.examples import Examples
from c2c_hf.core.messages import C2CError
from c2c_hf.core.pictures import UnreadablePicture
from c2c_hf.core.stored import have_pixels
from c2c_hf.estimate import sample_in_folds
from c2c_hf.export import distillation
from c2c_hf.export.comparison import Comparison, compare
from c2c_hf.export.graph import onnx_model, why_no_graph
from c2c_hf.export.onnx_folder import MODEL, NAMES, onnx_files
from c2c_hf.fit import Fit
from c2c_hf.model import Classifier
from c2c_hf.pipeline import Pipeline
from c2c_hf.project.exporting import ExportJob
from c2c_hf.project.own_head import load_head
from c2c_hf.project.rows import Rows
from c2c_hf.project.sharing import require_current_model
from c2c_hf.project.store import Store
from c2c_hf.project.training import fit_as_project, model_classes, training_examples
from c2c_hf.publish.files import Files, size

_MOST_COMPARED = 200  # A resource bound: pictures that both models answer.


@dataclass(frozen=True)
class ExportedModel:
    folder: Path
    small: bool
    bytes: int  # Of model.onnx.
    comparison: Comparison
    warnings: list[str]

    @property
    def summary(self) -> str:
        return f"Wrote {self.folder / MODEL} ({self.bytes / 1e6:.1f} MB).\n{self.comparison}"


def export_model(job: ExportJob, extra: Files) -> ExportedModel:
    job.destination.check([*NAMES, *extra])
    require_current_model(job.project, job.store)
    full = Classifier.from_pretrained(job.project.model)
    if not job.small and (reason := why_no_graph(full)):
        raise C2CError(f"{reason} {advice.SMALL_MODEL.opening}, which works for any model.")
    with suppress(C2CError):  # If the head's file may not run, the export is measured on training pictures.
        load_head(job.project, job.store.state.settings.head)
    with Pipeline(job.store.state.settings, job.project.store, job.progress) as pipeline:
        try:
            model, comparison = _made_and_measured(full, job.store, pipeline, small=job.small)
        except UnreadablePicture as error:
            raise C2CError(f"A picture of the project is damaged ({error}). {advice.RETRAIN.opening} first.") from error
    files = onnx_files(model, fast=job.small)
    job.destination.write(files | extra)
    warnings = [] if model.novelty else ['A fine-tuned model cannot answer "none of these", so `unknown` is false.']
    return ExportedModel(job.destination.folder, job.small, size(files[MODEL]), comparison, warnings)


def _made_and_measured(
    full: Classifier, store: Store, pipeline: Pipeline, *, small: bool
) -> tuple[Classifier, Comparison]:
    """The model to export. What is measured is a copy of it, made in the same way without a fifth of the pictures."""
    examples, rows, _ = training_examples(store, pipeline, model_classes(store, Rows(store).standing()[0]))
    weights, cache, progress = np.nan_to_num(rows.table["weight"]), pipeline.cache, pipeline.progress
    # A fine-tuned model has a backbone of its own, and a model of version 0.1 one that crops.
    same_backbones = _fingerprints(full) == _fingerprints(pipeline)
    if small and not (same_backbones and distillation.SMALL_BACKBONE in store.state.settings.backbone):
        to_embed = np.flatnonzero(have_pixels(examples.pictures or ()))  # Ray's workers leave most without a file.
        examples, weights = examples.take(to_embed), weights[to_embed]

    chosen, sample, fold, fair = sample_in_folds(examples)
    pictures, others = sample.pictures or (), np.flatnonzero(fold != 0)
    stored = have_pixels(pictures)
    tested = np.flatnonzero(fair & stored & (fold == 0))
    refit = _refit(store, pipeline, sample.take(others)) if same_backbones and len(tested) else None
    full_copy = replace(full, head=refit.head, novelty=refit.novelty) if refit else full

    model, copy = full, full_copy
    if small:
        if not same_backbones:
            own = [each.features(pictures, exact=False, cache=cache, progress=progress) for each in full.backbones]
            sample = replace(sample, features=own)
        unlabelled = [pipeline.pictures.get(hash) for hash in store.unlabelled]
        distiller = distillation.Distiller.of(sample, full.backbones, unlabelled, cache, progress)
        model = distiller.student(full.head, np.arange(len(chosen)), weights[chosen])
        copy = distiller.student(refit.head, others, refit.verdicts.weights) if refit else model

    shuffled = np.random.default_rng(0).permutation(tested if refit else np.flatnonzero(stored))
    test = sample.take(shuffled[:_MOST_COMPARED])
    file = onnx_model(copy, fast=small)
    return model, compare(file, full_copy, test, held_out=bool(refit), cache=cache, progress=progress)


def _refit(store: Store, pipeline: Pipeline, examples: Examples) -> Fit | None:
    """None if no model can be fitted on so few."""
    try:
        return fit_as_project(store, pipeline, examples, progress=pipeline.progress)
    except UnreadablePicture:
        raise
    except C2CError:
        return None


def _fingerprints(owner: Classifier | Pipeline) -> list[str]:
    return [backbone.encoder.fingerprint for backbone in owner.backbones]
