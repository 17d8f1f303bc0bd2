from pathlib import Path

import pytest

from c2c_hf import fit
from c2c_hf.core.messages import C2CError
from c2c_hf.experiments import scenarios
from c2c_hf.experiments.recipe import load_recipe, shipped_recipes
from c2c_hf.experiments.results import figure_for, quoted_tables


def load(text, **overrides):
    Path("r.yaml").write_text("test: t\n" + text)
    return load_recipe("r.yaml", overrides).runs


def paper_figures(name, **overrides):
    recipe = load_recipe(name, overrides)
    settings = [run.settings for run in recipe.runs]
    main = {key: value for key, value in settings[0].items() if any(other[key] != value for other in settings)}
    return [figure_for(values, main, quoted_tables(recipe.paper)) for values in settings]


def test_lists_sweep_except_where_a_setting_takes_several_values():
    runs = load("head: [linear, ncm]\nbudget: [tight, 7]\nengine: [a, b]\nclasses: [x, y]\nbackbone: [[p], [p, q]]")
    assert len(runs) == 8
    assert {(run.shown["head"], run.shown["budget"]) for run in runs} == {
        (head, budget) for head in ("linear", "ncm") for budget in ("tight", 7)
    }
    assert all(run.setup.engine == ["a", "b"] and run.setup.classes == ["x", "y"] for run in runs)
    assert [run.setup.backbone for run in runs[:2]] == [["p"], ["p", "q"]]


def test_variants_add_runs_once_and_overrides_outrank_them():
    text = "head: linear\nvariants:\n- top_k: [null, 5]\n- {}\n- head: knn"
    assert [(run.tuning.head, run.setup.wanted) for run in load(text)] == [
        ("linear", 100),
        ("linear", None),
        ("knn", 100),
    ]
    assert [run.tuning.head for run in load(text, head="ncm")] == ["ncm", "ncm"]


def test_values_are_read_as_people_type_them():
    (run,) = load("Per-Class: 5\nlearning_rate: 1e-3\nclasses: [no, 007]\nsince: 2020-01-31\ndownscale: yes")
    assert (run.setup.per_class, run.tuning.learning_rate, run.setup.classes) == (5, 0.001, ["no", "007"])
    assert (run.setup.since, run.setup.downscale is True) == ("2020-01-31", True)


def test_numbers_may_be_text_and_text_may_be_a_number():
    (run,) = load("per_class: all\ntop_k: '7'\nvalidation: 2.0\ntest_share: '0.5'\nsuffix: 2020\ndownscale: '32'")
    assert (run.setup.wanted, run.setup.top_k, run.setup.validation) == (None, 7, 2)
    assert (run.setup.test_share, run.setup.suffix, run.setup.downscale) == (0.5, "2020", 32)


def test_a_list_of_suffixes_is_the_steps_of_a_domain_incremental_recipe():
    (run,) = load("scenario: domain-incremental\nsuffix: [photo, art]")
    assert run.setup.steps == ["photo", "art"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("budjet: tight", "`budjet`.*did you mean `budget`"),
        ("variants: [{haed: knn}]", "`haed`.*`head`"),
        ("scenario: class-incrmental", "class-incrmental"),
        ("budget: [tight, loose]", "loose"),
        ("per_class: -1", "per_class cannot be -1"),
        ("top_k: 5\ntop-k: 6", "twice"),
        ("since: 01/02/2024", "01/02/2024. is not a date"),
        ("clean: [null, c2c]", "Write `none`"),
        ("head: []", "empty list"),
        ("data: curated", "needs a curated training set"),
        ("junk_share: 0.2", "needs `junk`"),
        ("extends: r.yaml", "extends itself"),
        ("extends: pacz", "`pacs`"),
        (f"seed: {list(range(101))}\nk: {list(range(1, 101))}", "more than 10,000 runs"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_recipe_is_refused_by_name(text, message):
    with pytest.raises(C2CError, match=message):
        load(text)


@pytest.mark.parametrize("name", shipped_recipes())
def test_shipped_recipes_are_valid_and_leave_nothing_to_our_defaults(name):
    recipe = load_recipe(name)
    assert recipe.description and bool(quoted_tables(recipe.paper)) == bool(recipe.paper)
    for run in recipe.runs:
        fit.check(run.tuning)
        assert {"head", "clean", "backbone", "engine", "per_class"} <= run.typed.keys()
        assert run.tuning.head != "gda" and run.tuning.clean != "auto"
        if run.setup.scenario in scenarios.STEP_COLUMNS:
            assert len(scenarios.shift_steps(run.setup, run.setup.steps)) in (4, 10)


def test_another_test_set_is_not_paired_with_the_papers_training_split():
    recipe = load_recipe("pets", {"test": "mine"})
    assert [(run.setup.data, run.setup.curated) for run in recipe.runs] == [("web", None)] * 3
    assert "no curated pictures" in recipe.warnings[0]
    runs = load_recipe("pacs", {"test": "mine", "curated": "mine too"}).runs
    assert {(run.setup.data, run.setup.test_share) for run in runs} == {("web", None), ("curated", None)}


def test_runs_are_set_beside_the_figure_for_the_same_method():
    cifar = [38.7, 39.2, 39.5, 31.9, 31.1, 31.3, 49.9, 48.0, 50.0, 43.2, 35.9, 57.7, 48.9, 59.8, 30.3]
    assert paper_figures("split-cifar100") == cifar
    assert paper_figures("aircraft") == [57.5, 38.5, 65.5, 46.0, 94.8, 76.6]
    cars = paper_figures("ablations", extends="cars", head="linear")
    assert cars == [62.1, 56.3, 34.3, 45.7, 57.9, 64.6, 67.8, 63.2, 55.7, 59.0, None, 69.2, 68.7]
    assert paper_figures("update-drop-cub") == [78.17, None, None, 73.85, 70.56, None, None, None, 77.22]
    assert paper_figures("pacs", head="gda") == [None] * 13
