from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load, save

from c2c_hf.adapt import adapt_fit
from c2c_hf.core.examples import Examples, Features
from c2c_hf.fit import Tuning, fit, rows_needed, update
from c2c_hf.stats.summary import NeedsClasses, NeedsFullFit, Summary
from tests.clean.world import BREEDS, TEXT, pictures

CATS = [*BREEDS, *(f"z{letter}" for letter in "abcdefgh")]
NOISE = 1.6


@pytest.fixture(autouse=True, scope="module")
def one_class_of_fourteen_may_change():
    with patch("c2c_hf.fit._MOST_DRIFT", 0.1):
        yield


def found(thing, count=60, seed=0):
    """The features of a search for a thing: a tenth are junk, and three show a bengal."""
    things = [thing] * (count - count // 10 - 3) + ["junk"] * (count // 10) + ["bengal"] * 3
    return list(pictures(things, seed=100 * seed + CATS.index(thing), noise=NOISE).vectors)


class Project:
    """Classes as {name: feature rows}. It keeps verdicts and the saved summary, and reads rows as a project does."""

    def __init__(self, classes, tuning=None, text=TEXT):
        self.classes, self.tuning, self.text = classes, tuning or Tuning(), text
        self.trusted, self.verdicts = set(), {}
        self.result = self.note(self.rows(), self.full_fit())

    def rows(self):
        return [(name, x.tobytes()) for name, vectors in self.classes.items() for x in vectors]

    def examples(self, rows):
        names, x = list(self.classes), np.array([np.frombuffer(x, np.float32) for _, x in rows])
        labels, trusted = np.array([names.index(n) for n, _ in rows]), np.array([row in self.trusted for row in rows])
        return Examples(names, ["cat"] * len(names), labels, [Features(x, self.text)], trusted, trusted & False)

    def full_fit(self):
        return fit(self.examples(self.rows()), self.tuning)

    def note(self, rows, result):
        self.verdicts |= {row: (result.verdicts.weights[i], result.verdicts.reasons[i]) for i, row in enumerate(rows)}
        self.saved = save(result.summary.arrays())
        return result

    def update(self, *changed, renamed=None):
        summary, rows = Summary.from_arrays(load(self.saved)), []
        for new, old in (renamed or {}).items():
            self.verdicts |= {(new, x): verdict for (name, x), verdict in self.verdicts.items() if name == old}
        for name in self.classes:
            own = sorted(row for row in self.rows() if row[0] == name)
            rows += own if name in changed else [row for row in own if self.verdicts[row][0]][: rows_needed(summary)]
        weights = np.array([self.verdicts.get(row, (np.nan,))[0] for row in rows])
        try:
            change = {"weights": weights, "changed": changed, "renamed": renamed}
            return self.note(rows, update(self.examples(rows), self.tuning, summary, **change))
        except NeedsClasses as more:
            return self.update(*changed, *more.names, renamed=renamed)
        except NeedsFullFit:
            return None

    def reasons(self, name):
        return [self.verdicts[row][1] for row in self.rows() if row[0] == name]


def cats(names=CATS):
    return {name: found(name) for name in names}


def answers(result, things):
    logits = result.logits([pictures(list(things) * 100, seed=9999, noise=NOISE)])
    return np.array(result.names)[logits.argmax(axis=1)]


def assert_like_a_full_fit(project, result):
    full = project.full_fit()
    things = [name.replace("zzz", "bombay") for name in project.classes]
    said, expected, truth = answers(result, things), answers(full, things), np.tile(list(project.classes), 100)
    assert (said == expected).mean() > 0.9 and (said == truth).mean() > (expected == truth).mean() - 0.015
    reasons = [project.verdicts[row][1] for row in project.rows()]
    assert np.equal(reasons, full.verdicts.reasons).mean() > 0.98
    junk_and_cats = [pictures(["junk", *BREEDS] * 50, seed=7, noise=NOISE)]
    assert (result.novelty.is_unknown(junk_and_cats) == full.novelty.is_unknown(junk_and_cats)).mean() > 0.98


@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.sets(st.sampled_from(CATS)), st.booleans())
def test_redoing_classes_that_are_the_same_gives_the_same_verdicts(changed, text):
    classes = cats()
    classes["birman"] += [classes["za"][0], classes["za"][1] + 0.01, classes["birman"][0] + 0.01]
    project = Project(classes, text=TEXT if text else None)
    before = dict(project.verdicts)
    result = project.update(*changed)
    assert [reason for _, reason in project.verdicts.values()] == [reason for _, reason in before.values()]
    assert [w for w, _ in project.verdicts.values()] == pytest.approx([w for w, _ in before.values()], abs=1e-3)
    assert result.summary.drift == 0


def review(project):
    dropped = next(row for row in project.rows() if row[0] == "za" and not project.verdicts[row][0])
    project.classes["za"].pop(0)
    project.classes["zb"].append(project.classes["za"].pop(0))
    project.trusted |= {dropped, ("zb", project.classes["zb"][-1].tobytes())}
    result = project.update("za", "zb")
    assert all(project.verdicts[row] == (1, "") for row in project.trusted)
    return result


def more_pictures(project):
    project.classes["zc"] += found("zc", seed=1)
    return project.update("zc")


def add(project):
    project.classes["birman"] = found("birman")
    result = project.update("birman")
    assert (answers(result, ["birman"]) == "birman").mean() > 0.8
    return result


def remove(project):
    del project.classes["persian"]
    result = project.update()
    return result


def rename(project):
    project.classes["zzz"] = project.classes.pop("bombay")
    return project.update("zzz", renamed={"zzz": "bombay"})


@pytest.mark.parametrize("clean", ["auto", "none"])
@pytest.mark.parametrize("changes", [[more_pictures], [add], [remove], [rename], [rename, add]])
def test_an_update_is_like_a_full_fit(changes, clean):
    project = Project(cats(name for name in CATS if name != "birman"), Tuning(clean=clean))
    for change in changes:
        result = change(project)
    assert_like_a_full_fit(project, result)


def test_decisions_hold_in_an_update():
    project = Project(cats())
    assert_like_a_full_fit(project, review(project))


def test_a_picture_that_two_classes_share_stays_dropped_until_one_class_goes():
    classes = cats()
    both = list((pictures(["za"] * 20, 1, 0).vectors + pictures(["zb"] * 20, 2, 2 * NOISE).vectors) / 1.5)
    classes["zc"], classes["zd"] = classes["zc"] + both, classes["zd"] + both
    project = Project(classes)
    reasons, (warning,) = project.reasons("zc"), project.result.warnings
    assert "found for another class" in reasons and '"zc" and "zd" got 20' in warning

    assert list(project.update("zc").warnings) == [warning] and project.reasons("zc") == reasons
    del classes["zd"]
    assert not project.update().warnings and "found for another class" not in project.reasons("zc")


def test_pictures_of_another_thing_go_when_its_class_is_added_and_return_when_it_is_removed():
    classes = cats(name for name in CATS if name != "birman")
    classes["za"] += found("birman", 30, seed=1)[:20]
    project = Project(classes)
    assert project.reasons("za")[-20:].count("") >= 15
    classes["birman"] = found("birman", 40)
    project.update("birman")
    assert project.reasons("za")[-20:].count("looks like another class") >= 12
    del classes["birman"]
    project.update()
    assert project.reasons("za")[-20:].count("") >= 15


def test_a_new_copy_is_dropped_and_takes_the_place_of_an_original_that_goes():
    project = Project(cats())
    project.classes["za"].append(project.classes["za"][0] + 0.01)
    project.update("za")
    reasons = project.reasons("za")
    assert sorted([reasons[0], reasons[-1]]) == ["", "duplicate"]
    project.classes["za"].pop(0 if reasons[-1] else -1)
    project.update("za")
    assert "duplicate" not in project.reasons("za")


def test_warnings_of_unchanged_classes_survive_and_those_of_mended_ones_go():
    classes = cats()
    classes["bombay"] = found("bombay", 10) + list(pictures(["junk"] * 30, seed=5).vectors)
    project = Project(classes)
    (warning,) = project.result.warnings
    assert "bombay" in warning and list(project.update("za").warnings) == [warning]
    del classes["bombay"][10:]
    assert not project.update("bombay").warnings


def test_changes_add_up_until_a_full_fit_is_needed():
    project = Project(cats())
    project.classes["za"] += found("za", seed=1)
    assert project.update("za").summary.drift == pytest.approx(1 / len(CATS))
    del project.classes["zb"]
    assert project.update() is None


@pytest.mark.parametrize("other", [{"clean": "none"}, {"head": "ncm"}, {"labelled_omega": 1}])
def test_other_settings_need_a_full_fit(other):
    project = Project(cats(BREEDS))
    project.tuning = Tuning(**other)
    assert project.update("bengal") is None


def test_the_first_known_name_needs_a_full_fit():
    project = Project(cats(CATS[6:]) | {"zzz": found("birman")})
    project.classes["zyx"] = project.classes.pop("zzz")
    assert project.update("zyx", renamed={"zyx": "zzz"})
    project.classes["birman"] = project.classes.pop("zyx")
    assert project.update("birman", renamed={"birman": "zyx"}) is None


def test_only_what_an_update_can_reproduce_has_a_summary():
    project = Project(cats(BREEDS))
    examples = project.examples(project.rows())
    assert fit(examples, Tuning(head="ncm")).summary is None
    assert adapt_fit(project.result, examples, examples.features).summary is None


def test_a_change_that_the_caller_does_not_declare_is_refused():
    project = Project(cats(BREEDS))
    examples, summary = project.examples(project.rows()), project.result.summary
    weights = project.result.verdicts.weights
    with pytest.raises(ValueError, match="bengal"):
        update(replace(examples, suffixes=["pet"] * 6), Tuning(), summary, weights=weights, changed=[])
    with pytest.raises(ValueError, match="new row"):
        update(examples, Tuning(), summary, weights=weights * np.nan, changed=[])


def test_an_update_ranks_the_odd_pictures_of_a_new_class_first():
    project = Project({f"thing {n}": list(pictures([f"thing {n}"] * 40, seed=n).vectors) for n in range(12)}, text=None)
    usual, odd = pictures(["car"] * 38, seed=50).vectors, pictures(["car"] * 2, noise=0.7).vectors
    project.classes["car"] = [*usual, *odd]
    verdicts = project.update("car").verdicts
    is_odd = np.isin(sorted(x.tobytes() for x in project.classes["car"]), [x.tobytes() for x in odd])
    assert verdicts.weights[-40:].min() > 0.99
    assert verdicts.scores[-40:][is_odd].max() < 0.6 < verdicts.scores[-40:][~is_odd].min()
