"""benchmarks/rehearsal.py at a small size."""

import runpy
from argparse import Namespace
from pathlib import Path

from tests.support.web import class_folders

REHEARSAL = Path(__file__).parents[2] / "benchmarks" / "rehearsal.py"


def test_a_stormy_run_learns_what_a_calm_one_does(start, small_backbone, tmp_path):
    classes = ["red", "green", "blue"]
    class_folders(tmp_path / "cats" / "web", classes, count=50)
    class_folders(tmp_path / "cats" / "test", classes, count=5, first=100)
    class_folders(tmp_path, {"junk": "yellow"}, count=30)
    arguments = Namespace(data=tmp_path, per_class=45, backbone=small_backbone, quality=None, seed=0)
    calm, stormy = runpy.run_path(str(REHEARSAL))["compare"](arguments)
    assert all(
        stormy.counts[name] for name in ("Bing's stubs and decoys", "Openverse's refusals", "originals throttled")
    )
    assert stormy.counts["decoys downloaded"] == stormy.counts["decoys in the model"] == 0
    assert stormy.counts["pictures in the model"] >= 0.9 * calm.counts["pictures in the model"]
    assert stormy.accuracy == calm.accuracy == 1
    assert any("Request was throttled" in warning for warning in stormy.warnings)
