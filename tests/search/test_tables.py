from datetime import date, datetime
from pathlib import Path

import pytest

from c2c_hf.cli.console import key_values
from c2c_hf.core.messages import C2CError
from c2c_hf.readers.tables import parse_date, read_table, read_yaml


def saved(name, text):
    Path(name).write_text(text, encoding="utf-8")
    return name


def test_a_table_with_a_title_short_rows_and_a_repeated_header():
    text = 'Links, 2019\n\nLabel;Page URL;\na;"x;\ny"\nLabel;Page URL;\nb\n'
    assert read_table(saved("t.csv", text), ["label", "page_url"]) == [
        {"label": "a", "page_url": "x;\ny"},
        {"label": "b", "page_url": ""},
    ]


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [("t.csv", "a,b\n1,2\n", "columns label and url.*'a,b'"), ("t.csv", "", "header"), ("t.parquet", "x", "parquet")],
)
def test_a_table_that_is_not_one(name, text, said):
    with pytest.raises(C2CError, match=said):
        read_table(saved(name, text), ["label", "url"])


def test_a_missing_file():
    with pytest.raises(C2CError, match=r"Cannot read gone\.csv"):
        read_table("gone.csv", ["label"])


def aliases(levels, copies):
    lines = (f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * copies)}]\n" for n in range(levels))
    return "a0: &a0 x\n" + "".join(lines)


def test_yaml_may_repeat_a_little_and_an_options_value_is_checked_too():
    assert read_yaml(saved("r.yaml", aliases(2, 2)))["a2"] == [["x", "x"], ["x", "x"]]
    with pytest.raises(C2CError, match="--set classes repeats too much"):
        key_values([f"classes={aliases(9, 9)}"], "--set")


def test_yaml_keeps_its_types_and_allows_a_key_in_two_places():
    assert read_yaml(saved("r.yaml", "a: [1, {a: a}]\nb: {a: no}")) == {"a": [1, {"a": "a"}], "b": {"a": False}}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("a: [1]\nb: 2\na: 3", "line 3: the key 'a' appears twice"),
        ("a:\n\t- b", "line 2"),
        ("a: 2019-13-01", "not valid YAML"),
        ("a: !!python/name:os.getcwd", "not valid YAML"),
        pytest.param("[" * 50 + "]" * 50, "levels deep", id="deep"),
        pytest.param(aliases(9, 9), "repeats too much", id="wide aliases"),
        pytest.param(aliases(50, 1), "levels deep", id="deep aliases"),
        ("a: &a [*a]", "repeats too much"),
        ("a: *b", "undefined alias"),
    ],
)
def test_bad_yaml(text, said):
    with pytest.raises(C2CError, match=said):
        read_yaml(saved("r.yaml", text))


@pytest.mark.parametrize(
    "value",
    ["2020-03-04", "2020/3/4", "20200304", "4-Mar-2020", "March 4, 2020", "2020-03-04T10:00Z", datetime(2020, 3, 4, 9)],
)
def test_a_day(value):
    assert parse_date(value) == parse_date(value, end=True) == date(2020, 3, 4)


def test_a_period_has_two_ends():
    assert (parse_date(2020), parse_date("2020.0", end=True)) == (date(2020, 1, 1), date(2020, 12, 31))
    assert parse_date("2020-02", end=True) == date(2020, 2, 29)


@pytest.mark.parametrize("value", ["03/04/2020", "2020-02-30", "2020-00", "0000", "43831", "soon", ""])
def test_a_date_is_never_guessed(value):
    with pytest.raises(C2CError, match="not a date"):
        parse_date(value)
