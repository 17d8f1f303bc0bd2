import io

import numpy as np
import pytest
from PIL import Image

from c2c_hf.experiments.recipe import load_recipe
from tests.support.models import tiny_dinov2

COLOURS = {"blue": (30, 30, 220), "green": (30, 200, 30), "red": (220, 30, 30), "sun_yellow": (230, 220, 30)}


def picture(name, seed, size=48):
    """Its class's colour under blotches of its own."""
    blotches = np.random.default_rng([seed, *COLOURS[name]]).normal(0, 20, (12, 12, 1))
    image = Image.fromarray(np.clip(blotches + COLOURS[name], 0, 255).astype(np.uint8))
    file = io.BytesIO()
    image.resize((size, size), Image.Resampling.BICUBIC).save(file, "PNG")
    return file.getvalue()


def class_folders(folder, seeds, names=COLOURS):
    for name in names:
        (folder / name).mkdir(parents=True, exist_ok=True)
        for seed in seeds:
            (folder / name / f"{seed:03}.png").write_bytes(picture(name, seed))
    return folder


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    return tiny_dinov2(tmp_path_factory.mktemp("backbone"))


@pytest.fixture
def run(tmp_path, backbone, monkeypatch):
    """Runs a recipe on web/ (8 pictures a class) and test/ (3 a class), with these settings on top."""
    from c2c_hf.experiments import report, runner

    class_folders(tmp_path / "web", range(8))
    class_folders(tmp_path / "test", range(100, 103))
    recipe = tmp_path / "recipe.yaml"
    recipe.write_text(f"engine: [folder:web]\ntest: test\nbackbone: '{backbone}'\nclean: none\nhead: ncm\n")

    def run(out="out", source=recipe, plot=False, progress=lambda *_: None, **settings):
        with monkeypatch.context() as patch:
            if not plot:  # Drawing takes longer than the runs do.
                patch.setattr(report, "plot_accuracy", lambda results, out: out / "accuracy.png")
            loaded = load_recipe(source, settings)
            return runner.run_recipe(loaded, tmp_path / out, cache=tmp_path / "cache", progress=progress)

    return run
