from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import pytest
from transformers import pipeline

from c2c_hf import Classifier
from c2c_hf.config import DEFAULT_BACKBONE, QUALITIES, Settings
from c2c_hf.core.messages import C2CError
from c2c_hf.core.pictures import Picture
from c2c_hf.pipeline import Pipeline
from tests.support.examples import blobs
from tests.support.models import tiny_dinov2


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        ([{}], QUALITIES["normal"]),
        ([{"quality": "Fast"}, {}], [DEFAULT_BACKBONE]),
        ([{"quality": "best", "backbone": "a/b"}, {"head": "ncm"}], ["a/b"]),
        ([{"backbone": DEFAULT_BACKBONE}, {"head": "gda"}], [DEFAULT_BACKBONE]),
        ([{"backbone": "a/b"}, {"quality": "best"}], QUALITIES["best"]),
        ([{}, {"head": "finetune"}], [DEFAULT_BACKBONE]),
        ([{"head": "linear"}, {"head": "gda"}], QUALITIES["normal"]),
    ],
)
def test_quality_chooses_the_backbones_unless_they_are_named(runs, expected):
    settings = Settings()
    for given in runs:
        settings = Settings.restored(vars(settings.updated(Settings(**given))))
    assert settings.backbone == list(expected)


def test_an_unknown_quality_is_refused():
    with pytest.raises(C2CError, match="fast, normal, best"):
        Settings(quality="high")


@dataclass(frozen=True)
class SaysWhetherItMerged:
    merge: bool

    def route(self, exact):
        return SimpleNamespace(merged=self.merge and not exact)

    def features(self, pictures, exact, **options):
        return "merged" if self.route(exact).merged else "unmerged"


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize(("spread", "again"), [(0.5, False), (8, True)])
def test_hard_classes_are_embedded_again_without_token_merging(spread, again, count, tmp_path):
    examples, stages = blobs(4, 40, spread=spread), Pipeline(Settings(), tmp_path)
    examples = replace(examples, features=examples.features * count)
    stages.backbones = [SaysWhetherItMerged(True), SaysWhetherItMerged(False)][:count]
    result = stages.unmerged_if_hard(examples)
    assert result.features == ["unmerged", *examples.features[1:]] if again else result is examples


@pytest.mark.parametrize("hard", [False, True])
def test_an_update_reads_the_same_kind_of_features_as_the_full_fit(hard, learn, monkeypatch):
    unmerged = []
    monkeypatch.setattr("c2c_hf.project.training.UPDATE_FROM", 1)
    monkeypatch.setattr(Pipeline, "unmerged_if_hard", lambda _, examples: replace(examples) if hard else examples)
    monkeypatch.setattr(Pipeline, "unmerged", lambda _, examples: unmerged.append(examples) or examples)
    learn(["red", "green", "blue"], per_class=12)
    project = learn.project
    project.decide("red", [next(row["hash"] for row in project.rows("red") if row["status"] == "kept")], "drop")
    assert project.retrain().estimate["outdated"] == ["red"]  # So it was an update.
    assert bool(unmerged) == hard


def test_the_stock_pipeline_runs_the_first_of_two_backbones(learn, small_backbone, tmp_path):
    names = ["red", "green", "blue"]
    learn(names, backbone=[small_backbone, tiny_dinov2(tmp_path / "second", seed=5)])
    model, stock = (
        Classifier.from_pretrained(learn.project.model_path),
        pipeline("image-classification", model=str(learn.project.model_path)),
    )
    files = sorted(learn.project.folder.pictures.folder.rglob("*.jpg"))[:6]
    theirs = [{each["label"]: each["score"] for each in stock(str(file))} for file in files]
    ours = model.as_in_stock_pipeline().scores([Picture.of(file) for file in files])
    np.testing.assert_allclose([[row[label] for label in model.labels] for row in theirs], ours, atol=1e-3)
    assert len(model.backbones) == 2 and learn.project.record()["stock"]
    assert "That runs the first backbone" in (learn.project.model_path / "README.md").read_text()
