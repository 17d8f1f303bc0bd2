import io
from pathlib import Path

import pytest
from PIL import Image, ImageOps

from c2c_hf.core.messages import C2CError
from tests.experiments.conftest import COLOURS, class_folders, picture
from tests.support.models import tiny_siglip
from tests.support.server import serve


def column(result, key):
    return [step[key] for step in result["timesteps"]]


def dated(table, folder, dates):
    files = [(file, name) for name in COLOURS for file in sorted(Path(folder, name).iterdir())]
    lines = [f"{file.as_posix()},{name},{dates[row % len(dates)]}" for row, (file, name) in enumerate(files)]
    Path(table).write_text("\n".join(["url,label,date", *lines]))


def test_class_incremental_ends_where_learning_all_at_once_does(run):
    (stepwise,) = run(scenario="class-incremental", steps=4, head="gda", clean="auto")["runs"]
    (at_once,) = run(head="gda", clean="auto")["runs"]
    assert [len(row) for row in stepwise["accuracy_matrix"]] == [1, 2, 3, 4]
    assert column(stepwise, "pictures") == [8, 16, 24, 32]
    assert stepwise["per_class"] == at_once["per_class"] and stepwise["pictures"] == at_once["pictures"]
    assert at_once["accuracy"] > 0.9


def test_the_matrix_scores_each_steps_own_pictures(run):
    class_folders(Path("test"), range(103, 106), ["red"])
    for file in Path("test/red").iterdir():  # Called green, these can only be wrong once red is known.
        file.rename(Path("test/green") / f"red-{file.name}")
    class_folders(Path("test"), [110], ["red"])
    (result,) = run(scenario="class-incremental", steps=[["green"], ["Sun Yellow", "red"]])["runs"]
    assert result["accuracy_matrix"] == [[1], [pytest.approx(3 / 9), 1]]
    assert result["average_incremental_accuracy"] == pytest.approx((1 + 7 / 13) / 2)
    assert result["forgetting"] == -result["backward_transfer"] == pytest.approx(2 / 3)


def test_budgets_count_the_first_step_and_are_the_same_for_web_and_curated(run):
    settings = {"scenario": "class-incremental", "steps": 2, "head": "linear", "batch_size": 3}
    runs = run(**settings, budget=["tight", "normal", "relaxed", 5])["runs"]
    assert [column(result, "optimiser_steps") for result in runs] == [[3, 3], [6, 6], [24, 24], [5, 5]]
    assert [result["optimiser_steps"] for result in runs] == [6, 12, 48, 10]
    assert column(runs[1], "effective_epochs") == pytest.approx([1, 0.55], abs=0.13)
    class_folders(Path("curated"), range(50, 53))
    runs = run(**settings, budget="normal", curated="curated", data=["web", "curated", "both"])["runs"]
    assert [(result["optimiser_steps"], result["pictures"]["kept"]) for result in runs] == [(4, 32), (4, 12), (4, 44)]


def test_domain_incremental_takes_each_steps_folder(run):
    for offset, domain in enumerate(["photo", "sketch"]):
        class_folders(Path("domains/web", domain), range(10 * offset, 10 * offset + 2 + offset))
        class_folders(Path("domains/test", domain), range(100 + offset, 101 + 2 * offset))
    settings = {"scenario": "domain-incremental", "engine": "folder:domains/web", "test": "domains/test"}
    (result,) = run(**settings, steps=["sketch", "photo"])["runs"]
    assert (column(result, "pictures"), column(result, "test_pictures")) == ([12, 20], [8, 4])
    assert column(run(**settings)["runs"][0], "name") == ["photo", "sketch"]
    with pytest.raises(C2CError, match="no test picture for step 'cartoon'"):
        run(**settings, steps=["photo", "cartoon"])


def test_time_incremental_from_dated_tables(run):
    dated("web.csv", "web", ["2019-12-31", "2020-01-01", "2020-06-30", "2020-07-01"])
    dated("test.csv", "test", ["2019-05-05", "2020-02", "2021"])
    settings = {"scenario": "time-incremental", "engine": "table:web.csv", "steps": [2019, "2020-01..2020-06"]}
    results = run(**settings, test="test.csv")
    assert (column(results["runs"][0], "pictures"), column(results["runs"][0], "test_pictures")) == ([8, 24], [4, 4])
    assert results["warnings"] == ["Left out the test pictures that are in no step: '2021'."]
    assert "every step is tested on all of it" in run(**settings)["warnings"][0]


def test_steps_by_year_with_links_for_test_pictures(run):
    """As in the EvoTrends recipe."""
    years = {"red": 2000, "blue": 2001, "green": 2001}
    pages = {f"/{name}/{seed}": picture(name, seed) for name in years for seed in (100, 101)}
    with serve(pages) as server:
        lines = [f"{server.url}/{name}/{seed},{name},{year}" for name, year in years.items() for seed in (100, 101, 9)]
        Path("links.csv").write_text("\n".join(["url,label,year", *lines]))
        settings = {"scenario": "class-incremental", "step_column": "year", "test": "links.csv"}
        with pytest.raises(C2CError, match="no readable labelled picture"):
            run(**settings)
        assert not server.paths
        results = run(**settings, allow_private_hosts=True)
    assert (column(results["runs"][0], "name"), column(results["runs"][0], "test_pictures")) == (
        ["2000", "2001"],
        [2, 4],
    )
    assert "3 unreadable test pictures" in results["warnings"][0]


def test_copies_of_test_pictures_are_removed_and_counted(run):
    Path("web/red/same.png").write_bytes(picture("red", 100))
    image = Image.open(io.BytesIO(picture("blue", 101)))
    image.resize((120, 120)).save("web/blue/larger.jpg", quality=70)
    ImageOps.mirror(image).save("web/green/mirrored.png")
    counts = run()["runs"][0]["pictures"]
    assert (counts["found"], counts["kept"], counts["test_duplicates"]) == (35, 32, 3)
    assert counts["by_engine"]["folder"]["duplicate of a test picture"] == 3


def test_test_share_and_validation_keep_their_pictures_apart(run):
    (result,) = run(test="web", test_share=0.5, data="curated", validation=3, head="linear", epochs=2)["runs"]
    assert result["pictures"]["kept"] + column(result, "test_pictures")[0] + 3 == 32
    assert result["pictures"]["test_duplicates"] == 0 < result["pictures"]["kept"]


def test_downscaling_reaches_the_size_of_the_test_pictures(run):
    for file in Path("test").rglob("*.png"):
        Image.open(file).resize((20, 20)).save(file)
    run(downscale=True)
    assert [Image.open(file).size for file in Path("cache/scaled").rglob("*.png")] == [(20, 20)] * 32


def test_zero_shot_searches_for_nothing(run, tmp_path):
    (result,) = run(head="zero-shot", backbone=str(tiny_siglip(tmp_path / "siglip")), engine="folder:nowhere")["runs"]
    assert result["pictures"]["found"] == 0 and len(result["per_class"]) == 4


def test_test_classes_that_are_never_learned_are_named(run):
    results = run(classes=["red", "blue"])
    assert results["complete"] and "never learned: 'green', 'sun_yellow'" in results["warnings"][0]
    Path("web/green").rename("green")
    results = run()
    assert not results["complete"] and results["warnings"][0].startswith("No pictures for green")
    assert results["runs"][0]["per_class"] == {"blue": 1, "green": 0, "red": 1, "sun_yellow": 1}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"scenario": "class-incremental", "steps": [2, 3]}, "3 steps do not divide 4 classes.* 1, 2, 4"),
        ({"scenario": "class-incremental"}, "needs `steps`"),
        ({"scenario": "class-incremental", "steps": [["red"], ["Red"]]}, "'red' is listed twice"),
        ({"steps": 2}, "needs a `scenario`"),
        ({"scenario": "domain-incremental"}, "List the `steps`"),
        ({"scenario": "time-incremental", "steps": [2020, "2020-03"]}, "starts before step 2020 ends"),
        ({"scenario": "time-incremental", "steps": [2020]}, "cannot filter by date"),
        ({"head": ["ncm", "linaer"]}, "linaer"),
        ({"head": "zero-shot"}, "reads text"),
        ({"head": "mine.py"}, "mine.py does not exist"),
        ({"classes": ["cat", "dog"]}, "none of its classes"),
        ({"test": "numbers"}, "no label names"),
        ({"test": "nowhere"}, "test: nowhere does not exist"),
        ({"paper": "mnist"}, "paper cannot be"),
    ],
)
def test_bad_input_is_refused_before_any_work(run, settings, message):
    class_folders(Path("numbers"), [0], ["red"]).joinpath("red").rename("numbers/0")
    with pytest.raises(C2CError, match=message):
        run(**settings)
    assert not Path("out").exists() and not any(Path("cache").rglob("*.jpg"))


def test_the_clear10_recipe_reads_numbered_buckets_and_skips_the_background(run, backbone):
    for bucket in range(11):
        class_folders(Path("clear/test", str(bucket)), [100 + bucket], ["red", "blue", "green"])
        class_folders(Path("clear/train", str(bucket)), [bucket], ["red", "blue"])
        Path("clear/test", str(bucket), "green").rename(Path("clear/test", str(bucket), "BACKGROUND"))
    paths = {"test": "clear/test", "curated": "clear/train", "backbone": str(backbone)}
    results = run(source="clear10", **paths, classes=["red", "blue"], variants=[{"data": "curated", "head": "ncm"}])
    assert column(results["runs"][0], "pictures") == list(range(2, 22, 2))
    assert column(results["runs"][0], "test_pictures") == [2] * 10
    assert "never learned: 'BACKGROUND'" in results["warnings"][0] and "no step: '0'." in results["warnings"][1]
