import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from c2c_hf.clean import content
from c2c_hf.core.examples import Features, TextEncoder
from c2c_hf.core.messages import C2CError
from c2c_hf.core.vectors import unit
from c2c_hf.embed import Backbone
from tests.support import models
from tests.support.backbones import blotches

NAMES, SUFFIXES = ["crab", "lobster"], ["", "animal"]


def meaning(text):
    """A bag of words, so that a picture is described by the prompts that share its words."""
    return unit(sum(np.random.default_rng(zlib.crc32(word.encode())).normal(size=512) for word in set(text.split())))


def pictures_of(*subjects, asked=None, aligned=False):
    def encode(prompts):
        if asked is not None:
            asked.update(prompts)
        return np.array([meaning(prompt) for prompt in prompts])

    vectors = 7 * np.array([meaning(subject) for subject in subjects]).reshape(-1, 512)
    text = TextEncoder(encode, 30, -10)
    return Features(np.ones((len(vectors), 5)), text, vectors) if aligned else Features(vectors, text)


@pytest.mark.parametrize("aligned", [False, True])
def test_the_explicit_check_finds_a_harmless_stand_in(monkeypatch, aligned):
    monkeypatch.setattr(content, "EXPLICIT", ("a photo of a teapot", "a photo of a kettle"))
    features = pictures_of("photo crab", "photo teapot", "kettle", "person wearing clothes", aligned=aligned)
    assert content.explicit(features).tolist() == [False, True, True, False]


@pytest.mark.parametrize("aligned", [False, True])
def test_any_of_the_words_drops_a_picture(aligned):
    features = pictures_of("photo crab", "drawing crab", "photo lobster", "diagram lobster", aligned=aligned)
    labels = np.array([0, 0, 1, 1])
    assert content.avoided(features, ["Drawing", "diagram"], NAMES, SUFFIXES, labels).tolist() == [0, 1, 0, 1]
    assert content.avoided(features, ["diagram"], NAMES, SUFFIXES, labels).tolist() == [0, 0, 0, 1]
    assert not content.avoided(features, [], NAMES, SUFFIXES, labels).any()


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(["photo", "drawing", "naked person"]), st.integers(0, 1)), max_size=9))
def test_an_answer_depends_on_no_other_picture(rows):
    features = pictures_of(*(f"{style} {NAMES[label]}" for style, label in rows))
    labels = np.array([label for _, label in rows], int)

    def check(chosen):
        some = features.take(chosen)
        flags = content.explicit(some), content.avoided(some, ["drawing"], NAMES, SUFFIXES, labels[chosen])
        return np.column_stack(flags).tolist()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(content, "_BLOCK_ROWS", 2)
        assert check(np.arange(len(rows))) == [check(np.array([row]))[0] for row in range(len(rows))]


def test_every_prompt_can_be_encoded_ahead():
    features = pictures_of("crab", "lobster", asked=(asked := set()))
    content.explicit(features)
    content.avoided(features, ["drawing"], NAMES, SUFFIXES, np.array([0, 1]))
    assert asked == set(content.content_prompts(["drawing"], NAMES, SUFFIXES))


def test_a_backbone_without_text_is_refused():
    with pytest.raises(C2CError, match="reads no text"):
        content.explicit(Features(np.ones((2, 4))))


@pytest.mark.parametrize("make", [models.tiny_siglip, models.tiny_clip])
def test_an_untrained_backbone_flags_nothing(tmp_path, make):
    features = Backbone.open(make(tmp_path)).features([blotches(seed) for seed in range(100)], exact=True)
    assert not content.explicit(features).any()
    assert not content.avoided(features, ["drawing"], NAMES, SUFFIXES, np.arange(100) % 2).any()
