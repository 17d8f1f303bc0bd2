"""The real default backbones, on the backends that this machine picks by default. `bootstrap.py test` gets them."""

import os
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub.constants import HF_HUB_CACHE

from c2c_hf import Project
from c2c_hf.config import DEFAULT_BACKBONE, QUALITIES
from c2c_hf.core.messages import C2CError
from c2c_hf.core.pictures import Picture
from c2c_hf.demo.drawing import THINGS, draw
from c2c_hf.embed import Backbone
from c2c_hf.steer.vocabulary import PROMPTS, kind_vectors
from tests.support.backbones import cosines


@pytest.fixture(scope="module")
def backbone():
    """Only the download is shared with the user's cache. Conversion and quantising run afresh."""
    links = [Path(HF_HUB_CACHE, f"models--{name.replace('/', '--')}") for name in QUALITIES["normal"]]
    for link in links:
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(Path(os.environ["TESTS_USER_HUB_CACHE"], link.name), target_is_directory=True)
    try:
        first, _ = map(Backbone.open, QUALITIES["normal"])
        yield first
    except C2CError as error:
        message = f"THE DEFAULT BACKBONES ARE NOT TESTED. Run `hf download` on each of {QUALITIES['normal']}. ({error})"
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(message)
    finally:
        for link in links:
            link.unlink()


def drawn(folder, thing, count, seed):
    folder.mkdir(parents=True, exist_ok=True)
    rng = random.Random(f"{seed} {thing}")
    files = [folder / f"{thing or 'junk'}-{index}.jpg" for index in range(count)]
    for file in files:
        draw(thing, rng).save(file, quality=90)
    return files


def test_features_are_those_of_transformers(backbone, tmp_path):
    import torch
    from matplotlib.cbook import get_sample_data
    from transformers import AutoImageProcessor, AutoModel, AutoTokenizer

    files = [file for thing in THINGS for file in drawn(tmp_path, thing, 1, "features")]
    pictures = [Picture.of(file) for file in (get_sample_data("grace_hopper.jpg", asfileobj=False), *files)]
    prompts = ["a drawing of a fish", "a photo of an admiral"]
    model = AutoModel.from_pretrained(DEFAULT_BACKBONE)
    pixels = AutoImageProcessor.from_pretrained(DEFAULT_BACKBONE)([p.open() for p in pictures], return_tensors="pt")
    ids = AutoTokenizer.from_pretrained(DEFAULT_BACKBONE)(prompts, padding="max_length", max_length=64).input_ids
    with torch.inference_mode():
        stock = model(input_ids=torch.tensor(ids), **pixels)
    embeddings = stock.image_embeds.numpy()
    expected = embeddings - embeddings.mean(axis=1, keepdims=True)  # Ours are layer-normed.

    exact, training = (cosines(backbone.features(pictures, exact=e).vectors, expected) for e in (True, False))
    print(backbone.route(exact=True), exact, backbone.route(exact=False), training)
    assert exact.min() > 0.995
    assert training.min() > 0.95 and training.mean() > 0.975
    assert cosines(backbone.text.encode(prompts), stock.text_embeds.numpy()).min() > 0.99


def test_the_defaults_learn_well_from_a_noisy_folder(backbone, tmp_path):
    things = list(THINGS)
    junk = []
    for thing, another in zip(things, np.roll(things, 1), strict=True):
        drawn(tmp_path / "web" / thing, thing, 12, "web")
        junk += drawn(tmp_path / "web" / thing, None, 3, thing) + drawn(tmp_path / "web" / thing, another, 1, "stray")
        drawn(tmp_path / "test" / thing, thing, 6, "test")
    project = Project(tmp_path / "project")
    project.learn(things, suffix="drawing", engine=f"folder:{tmp_path / 'web'}")

    kept = {row["hash"] for row in project.rows() if row["status"] == "kept"}
    junk_kept = len(kept & {Picture.of(file).hash for file in junk})
    evaluation = project.evaluate(tmp_path / "test")
    accuracy = evaluation["accuracy"]
    print(f"junk kept {junk_kept} of 20, good kept {len(kept) - junk_kept} of 60, accuracy {accuracy}")
    assert junk_kept <= 4
    assert len(kept) - junk_kept >= 54
    assert accuracy >= 0.93 and evaluation["stock_accuracy"] >= 0.93


def test_the_shipped_kinds_are_those_of_the_vocabulary_and_need_no_encoding(backbone):
    asked = []
    text = replace(backbone.text, encode=lambda prompts: asked.extend(prompts) or backbone.text.encode(prompts))
    shipped = kind_vectors(text)
    assert asked == PROMPTS[:1]
    assert cosines(shipped[::-40], backbone.text.encode(PROMPTS[1:][::-40])).min() > 0.9999
