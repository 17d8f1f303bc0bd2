"""Exports a project's model in ONNX, and measures what that loses on pictures that are held out for the purpose."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from c2c_hf.core.examples import Examples
from c2c_hf.core.messages import C2CError
from c2c_hf.core.pictures import UnreadablePicture
from c2c_hf.core.stored import have_pixels
from c2c_hf.estimate import sample_in_folds
from c2c_hf.export.comparison import Comparison, compare
from c2c_hf.export.graph import onnx_model, why_no_graph
from c2c_hf.export.onnx_folder import MODEL, NAMES, onnx_files
from c2c_hf.model import Classifier
from c2c_hf.pipeline import Pipeline
from c2c_hf.project.exporting import ExportJob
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
    full, store = Classifier.from_pretrained(job.project.model), job.store
    if job.small:
        raise C2CError("A small model cannot be made yet.")
    if reason := why_no_graph(full):
        raise C2CError(reason)
    with Pipeline(store.state.settings, job.project.store, job.progress) as pipeline:
        examples = training_examples(store, pipeline, model_classes(store, Rows(store).standing()[0]))[0]
        sample, fold, fair = sample_in_folds(examples)
        stored = have_pixels(sample.pictures or ())
        tested = np.flatnonzero(fair & stored & (fold == 0))
        refitted = _refitted(full, store, pipeline, sample.take(np.flatnonzero(fold != 0))) if len(tested) else None
        tested = tested if len(tested) else np.flatnonzero(stored)
        test = sample.take(np.random.default_rng(0).permutation(tested)[:_MOST_COMPARED])
        rival = refitted or full
        comparison = compare(
            onnx_model(rival),
            rival,
            test.pictures or (),
            test.labels,
            held_out=refitted is not None,
            cache=pipeline.cache,
            progress=job.progress,
        )
    files = onnx_files(full)
    job.destination.write(files | extra)
    warnings = (
        [] if full.novelty else ['A fine-tuned model cannot answer "none of these", so `unknown` is always false.']
    )
    return ExportedModel(job.destination.folder, job.small, size(files[MODEL]), comparison, warnings)


def _refitted(full: Classifier, store: Store, pipeline: Pipeline, examples: Examples) -> Classifier | None:
    """The model as it would be with only these examples. None if that takes a fine-tuning, or cannot be fitted."""
    if _fingerprints(full) != _fingerprints(pipeline):
        return None
    try:
        result = fit_as_project(store, pipeline, examples, progress=pipeline.progress)
    except UnreadablePicture:
        raise
    except C2CError:
        return None
    return replace(full, head=result.head, novelty=result.novelty)


def _fingerprints(owner: Classifier | Pipeline) -> list[str]:
    return [backbone.encoder.fingerprint for backbone in owner.backbones]
