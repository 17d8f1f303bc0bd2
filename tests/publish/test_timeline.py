from pathlib import Path

import numpy as np
import pytest
from datasets import Value, load_dataset
from hypothesis import given
from hypothesis import strategies as st

from c2c_hf.core.messages import C2CError
from c2c_hf.core.vectors import unit
from c2c_hf.publish.benchmark import unharvested_card
from c2c_hf.publish.split import DUPLICATE, NEAR_DUPLICATE, OUTLIER, split_pictures
from c2c_hf.publish.timeline import EVOTRENDS, read_timeline
from tests.support.copies import COPIES, jpeg, scene


def test_evotrends_loads_by_its_bare_name(monkeypatch):
    monkeypatch.chdir(EVOTRENDS.parents[1])
    assert "train" in load_dataset("evotrends")
    timeline = load_dataset("evotrends", "timeline", split="train")
    assert timeline.features["year"] == Value("int64")
    assert len(timeline) == len(set(timeline["name"])) == 39
    assert set(timeline["year"]) == set(range(2000, 2021))
    assert (timeline[0]["name"], timeline[-1]["name"]) == ("PlayStation 2", "N95 mask")
    assert all(timeline["query"])


@pytest.mark.skipif((EVOTRENDS.parent / "links").exists(), reason="links were harvested into this checkout")
def test_the_shipped_card_matches_the_timeline():
    assert (EVOTRENDS.parent / "README.md").read_text(encoding="utf-8") == unharvested_card()


def timeline_of(text, encoding="utf-8"):
    Path("timeline.csv").write_bytes(text.encode(encoding))
    return [(each.year, each.spec.name, each.spec.queries) for each in read_timeline(Path("timeline.csv"))]


def test_a_timeline_as_a_spreadsheet_saves_it():
    text = "Trends\r\n\r\nClass;YEAR;Query\r\nWii;2006.0;\r\n;;\r\nCafé;2001;a, b\r\nwii;2006;Wii console\r\n"
    assert timeline_of(text, "utf-16") == [(2001, "Café", ("a, b",)), (2006, "Wii", ("Wii", "Wii console"))]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("2000,a\n07,b", "the year of 'b' is '07'"),
        ("2000,a\n,b", "the year of 'b' is ''"),
        ("2000,a\n2001,A", "both 2000 and 2001"),
        ("2000,a\n2001,", "has no name"),
        ("2000,a", "fewer than two"),
    ],
)
def test_a_doubtful_timeline_is_refused(rows, message):
    with pytest.raises(C2CError, match=message):
        timeline_of(f"year,name\n{rows}")


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 2), st.booleans()), min_size=2, max_size=80))
def test_no_test_picture_is_unfit_or_has_a_near_duplicate(pictures):
    originals, labels, unfit = map(np.array, zip(*pictures, strict=True))
    random = np.random.default_rng(0)
    vectors = random.normal(size=(41, 32))[originals] + 0.3 * random.normal(size=(len(pictures), 32))
    fates = np.array(split_pictures(vectors, labels, unfit))
    x = unit(vectors - vectors.mean(axis=0))
    close = x[fates == "test"] @ x[np.isin(fates, ("train", "test"))].T >= NEAR_DUPLICATE
    assert close.sum() == (fates == "test").sum()  # Each with itself.
    assert not unfit[fates == "test"].any()
    assert set(labels[fates == "train"]) == set(labels)


def test_a_picture_with_more_copies_than_are_looked_for_stays_in_training():
    random = np.random.default_rng(0)
    vectors = random.normal(size=(300, 64))
    vectors[:50] = vectors[0] + 0.05 * vectors[:50]
    fates = np.array(split_pictures(vectors, np.zeros(300, int), np.zeros(300, bool)))
    assert set(fates[:50]) == {"train"} and "test" in fates


def test_the_share_holds_after_cleaning_and_training_keeps_its_noise():
    random = np.random.default_rng(0)
    vectors = random.normal(size=(800, 64))[random.integers(800, size=1000)]
    labels, unfit = (vectors[:, 0] > 0).astype(int), vectors[:, 1] > 1
    fates = np.array(split_pictures(vectors, labels, unfit))
    assert (fates == "test").sum() / np.isin(fates, ("train", "test")).sum() == pytest.approx(0.24, abs=0.005)
    assert unfit[fates == "train"].any() and (fates == OUTLIER).any()


def test_a_crop_of_a_test_picture_is_in_neither_split_whatever_its_features():
    pictures = [make(scene(seed)) for seed in range(20) for make in (jpeg, COPIES["corner 75%"])]
    vectors = np.random.default_rng(0).normal(size=(40, 64))
    fates = np.reshape(split_pictures(vectors, np.zeros(40, int), np.zeros(40, bool), pictures=pictures), (20, 2))
    assert {frozenset(pair) for pair in fates} == {frozenset(["train"]), frozenset(["test", DUPLICATE])}
