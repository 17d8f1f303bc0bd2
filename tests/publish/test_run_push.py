import json
from pathlib import Path

from typer.testing import CliRunner

from c2c_hf.cli import app
from tests.support.web import class_folders


def test_a_run_pushes_its_results_and_no_local_path(hub, backbone, tmp_path):
    web, test = class_folders(tmp_path / "web"), class_folders(tmp_path / "test", first=100)
    recipe = {"engine": [f"folder:{web}"], "test": str(test), "backbone": str(backbone), "head": "ncm"}
    Path("recipe.yaml").write_text(json.dumps(recipe))
    result = CliRunner().invoke(app, ["run", "recipe.yaml", "--push", "ann/runs"], catch_exceptions=False)
    assert result.exit_code == 0
    files = hub.repos["dataset", "ann/runs"].files
    assert json.loads(files["results.json"])["runs"][0]["accuracy"] > 0.9
    assert "accuracy.png" in files
    assert not [name for name, data in files.items() if tmp_path.parent.name.encode() in data]
