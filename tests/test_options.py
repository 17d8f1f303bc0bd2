import json
from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from c2c_hf import C2CError, Settings
from c2c_hf.config import backbones_for
from c2c_hf.fit import Tuning

WORDS = st.lists(st.text("ab ", max_size=3), max_size=3)
GIVEN = st.fixed_dictionaries(
    {},
    optional={
        "suffix": WORDS,
        "avoid": WORDS,
        "top_k": st.integers(0, 9),
        "per_class": st.integers(1, 9),
        "licence": st.sampled_from(["", "open", None]),
    },
)


@given(GIVEN, GIVEN)
def test_a_later_option_wins_and_the_others_survive_saving(first, later):
    saved = json.loads(json.dumps(vars(Settings().updated(Settings(**first)))))
    given_later = {name: value for name, value in later.items() if value is not None}
    expected = asdict(Settings(**first | given_later))
    expected |= {"quality": "normal", "backbone": backbones_for("normal", expected["head"])}
    assert asdict(Settings.restored(saved).updated(Settings(**later))) == expected


@pytest.mark.parametrize(
    ("name", "typed", "value"),
    [("epochs", "20", 20), ("learning_rate", "1e-3", 0.001), ("drop", "No", False), ("budget", "tight", "tight")],
)
def test_a_value_may_be_typed_as_text(name, typed, value):
    assert getattr(Tuning(**{name: typed}), name) == value


@pytest.mark.parametrize(
    ("name", "typed"), [("epochs", True), ("epochs", 1.5), ("omega", "nan"), ("drop", "maybe"), ("budget", [1])]
)
def test_a_wrong_value_is_refused_by_name(name, typed):
    with pytest.raises(C2CError, match=f"{name} cannot be .*: it must be"):
        Tuning(**{name: typed})


def test_what_is_remembered_can_be_saved():
    settings = Settings().updated(Settings(tune={"seed": np.int64(3)}, suffix=np.array(["cat"])))
    assert json.loads(json.dumps(asdict(settings))).items() >= {"tune": {"seed": 3}, "suffix": ["cat"]}.items()
    with pytest.raises(C2CError, match="UTF-8"):
        Settings(suffix="caf\udce9")
