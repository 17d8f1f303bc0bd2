import json
from dataclasses import asdict

import pytest

from c2c_hf import C2CError, Project
from c2c_hf.cli import console
from c2c_hf.core.classlist import ClassSpec
from tests.project.conftest import snapshot

SIBLINGS = ["persian", "siamese", "sphynx"]
GIN = ["liquor"] * 12


def warned(report, *words):
    return any(all(word in warning for word in words) for warning in report.warnings)


def assert_nothing_more_happens(web, *names, **options):
    before = snapshot(web.project.path)
    web.server.requests.clear()
    web.learn(), web.learn(names, **options)
    assert web.server.paths == []
    assert snapshot(web.project.path) == before


def test_an_ambiguous_name_is_searched_again_and_its_wrong_pictures_stop_counting(web, capsys):
    web.results = {"bombay": GIN, "bombay cat": ["bombay"] * 30}
    report = web.learn(["bombay", *SIBLINGS], per_class=12)
    assert web.kept("bombay") == ["bombay"] * 12
    assert report.kinds == dict.fromkeys(["bombay", *SIBLINGS], "cat")
    assert report.warnings == []
    counts = json.loads(json.dumps(asdict(report)))["classes"]["bombay"]
    assert (counts["queries"], counts["dropped"]) == (["bombay", "bombay cat"], {"bad query": 12})
    assert counts["by_query"] == {
        "bombay": {"found": 12, "downloaded": 12, "kept": 0},
        "bombay cat": {"found": 12, "downloaded": 12, "kept": 12},
    }
    console.say_report(report, as_json=False)
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert {"Taking these for: cat", "bombay bombay 12 12 0", "bombay bombay cat 12 12 12"} <= set(lines)
    assert_nothing_more_happens(web, "bombay")
    web.learn(per_class=20)
    assert web.kept("bombay") == ["bombay"] * 20


def test_a_meaning_that_only_the_search_brings_out_is_taken_up(web):
    web.results = {"havana": ["city"] * 12, "havana cat": ["havana"] * 12}
    report = web.learn(["havana", *SIBLINGS])
    assert (report.kinds["havana"], web.kept("havana")) == ("cat", ["havana"] * 12)
    assert warned(report, "'havana cat'", "If you meant the first")
    web.learn("havana", suffix="city")
    assert web.kept("havana") == ["city"] * 12
    assert "havana" not in web.project.retrain().kinds


def test_a_catch_all_is_not_searched_again(web):
    web.results = {"other": ["junk"] * 12, "other cat": ["bengal"] * 12}
    assert "other" not in web.learn(["other", *SIBLINGS]).kinds
    assert "other cat" not in web.queries


def test_the_same_command_does_nothing_after_its_query_was_bettered(web):
    web.results = {"black": GIN, "black cat close-up photo": ["bombay"] * 12}
    names = [ClassSpec("bombay", queries=("black",)), *SIBLINGS]
    web.learn(names, suffix="cat")
    assert web.kept("bombay") == ["bombay"] * 12
    assert_nothing_more_happens(web, *names, suffix="cat", engine=f"searxng:{web.server.url}")


def test_two_classes_are_enough_if_the_name_says_what_its_pictures_do_not(web):
    web.results = {"bombay": GIN, "bombay cat": ["bombay"] * 12}
    assert web.learn(["bombay", "persian"]).next_step["action"] != "query"
    assert web.kept("bombay") == ["bombay"] * 12


@pytest.mark.parametrize("clean", ["auto", "c2c"])
def test_after_three_more_searches_it_gives_up_and_learns_no_wrong_picture(web, clean):
    tried = ["bombay cat", "bombay cat close-up photo", "bombay type of cat"]
    web.results = {"bombay": GIN, **dict.fromkeys(tried, GIN)}
    report = web.learn(["bombay", *SIBLINGS], per_class=12, clean=clean)
    assert [query for query in web.queries if "bombay" in query] == ["bombay", *tried]
    assert list(report.classes["bombay"]["by_query"]) == ["bombay", *tried]
    assert web.kept("bombay") == []
    assert warned(report, "'bombay'", "found nothing better")
    assert report.next_step == {"action": "query", "classes": ["bombay"]}
    assert_nothing_more_happens(web, "bombay")


def test_a_class_with_no_right_picture_is_a_failure_if_its_name_cannot_stand_for_it(web):
    web.results = {"bombay": GIN}
    with pytest.raises(C2CError, match=r"'bombay' mostly show something else.*no model"):
        web.learn(["bombay", "persian"], clean="c2c")
    assert "'bombay'" in web.learn(["bombay", *SIBLINGS], clean="c2c").failures[0]
    assert web.project.model.labels == SIBLINGS


def test_a_later_query_can_succeed(web):
    web.results = {"bombay": GIN, "bombay cat": GIN, "bombay cat close-up photo": ["bombay"] * 12}
    web.learn(["bombay", *SIBLINGS], suffix="cat")
    assert web.kept("bombay") == ["bombay"] * 12
    assert "bombay type of cat" not in web.queries


def test_an_engine_that_ignores_the_words_is_not_downloaded_twice(web, tmp_path):
    for name in ["bombay", *SIBLINGS]:
        (tmp_path / "in" / name).mkdir(parents=True)
        for rank in range(60):
            thing = "liquor" if name == "bombay" and rank % 10 else name
            (tmp_path / "in" / name / f"{rank:02}.jpg").write_bytes(web.picture(thing, rank))
    report = web.learn(["bombay", *SIBLINGS], engine="folder:in")
    assert web.kept("bombay") == ["bombay"] * 6
    assert report.classes["bombay"]["dropped"] == {"off topic": 54}
    assert_nothing_more_happens(web, "bombay")


def test_unrelated_classes_get_no_kind(web):
    report = web.learn(["dog", "guitar", "house", "persian", "sphynx"])
    assert (report.kinds, report.taken_for, report.warnings, len(web.queries)) == ({}, "", [], 5)


@pytest.mark.parametrize(
    ("name", "shows", "with_cat"),
    [("dog", "dog", "dog+cat"), ("dog", "dog", "bengal"), ("pizza", "pizza", "pizza+cat"), ("zq7", "gadget", "bengal")],
)
def test_a_class_that_rightly_differs_is_left_alone(web, name, shows, with_cat):
    web.results = {name: [shows] * 12, f"{name} cat": [with_cat] * 12}
    report = web.learn([name, *SIBLINGS])
    assert web.kept(name) == [shows] * 12
    assert report.taken_for == "Taking these for: cat (persian, siamese, sphynx)"
    assert [query for query in web.queries if name in query] == [name, f"{name} cat"]
    assert warned(report, repr(name), "learned as it came")


def test_a_made_up_name_keeps_its_pictures_under_a_typed_suffix(web):
    web.results = {"zq7": ["gadget"] * 12, "zq7 cat close-up photo": ["bengal"] * 12}
    web.learn(["zq7", *SIBLINGS], suffix="cat")
    assert web.kept("zq7") == ["gadget"] * 12


def test_a_class_added_alone_gets_the_kind_and_the_same_model(web):
    web.results = {"bombay": GIN, "bombay cat": ["bombay"] * 12}
    web.learn(SIBLINGS)
    assert web.learn("bombay").kinds["bombay"] == "cat"
    stepwise, web.project = web.project, Project("at-once")
    web.learn(["bombay", *SIBLINGS])
    heads = [(each.model_path / "predictor.safetensors").read_bytes() for each in (stepwise, web.project)]
    assert heads[0] == heads[1]
    assert "guitar" not in web.learn("guitar").kinds


@pytest.mark.parametrize("finds_more", [True, False])
def test_a_suffix_that_is_typed_later_wins(web, finds_more):
    web.results = {"havana": ["city"] * 9 + ["havana"] * 3} | ({"havana cat": ["havana"] * 12} if finds_more else {})
    web.learn(["havana", "dog", "guitar"])
    assert "city" in web.kept("havana")
    assert web.learn("havana", suffix="cat").complete
    assert web.kept("havana") == ["havana"] * (15 if finds_more else 3)


def test_a_later_style_is_no_kind_and_replaces_nothing(web):
    web.results = {f"{name} sketch": [name] * 12 for name in SIBLINGS}
    web.learn(SIBLINGS)
    assert set(web.learn(suffix="sketch").kinds.values()) == {"cat"}
    assert len(web.kept("persian")) == 24


@pytest.mark.parametrize("reads_text", [True, False])
def test_a_query_replaces_a_bad_querys_pictures_but_not_a_synonyms(web, reads_text):
    web.text = web.text if reads_text else None
    web.results = {"havana": ["city"] * 12, "havana brown": ["havana"] * 12, "longhair puss": ["persian"] * 12}
    assert warned(web.learn(["havana", *SIBLINGS]), "havana", "--query")
    report = web.learn(
        [ClassSpec("havana", queries=("havana brown",)), ClassSpec("persian", queries=("longhair puss",))]
    )
    assert (web.kept("havana"), web.kept("persian")) == (["havana"] * 12, ["persian"] * 24)
    assert report.classes["havana"]["dropped"] == {"bad query": 12}
    assert_nothing_more_happens(web, "havana")

    link = next(row["url"] for row in web.project.rows("havana") if row["reason"] == "bad query")
    web.project.decide("havana", link, "keep")
    web.project.retrain()
    assert web.kept("havana").count("city") == 1
    web.learn([ClassSpec("havana", queries=("havana",))])
    assert not any(row["reason"] == "bad query" for row in web.project.rows("havana") if row["query"] == "havana")


def test_a_bad_new_query_does_not_replace_good_pictures(web):
    web.text, web.results = None, {"rug": ["house"] * 12}
    web.learn(SIBLINGS)
    assert "bad query" not in web.learn([ClassSpec("persian", queries=("rug",))]).classes["persian"]["dropped"]
    assert web.kept("persian").count("persian") == 12


def test_without_text_only_the_swamped_class_gets_a_warning(web):
    web.text, web.results = None, {"bombay": GIN}
    (warning,) = (each for each in web.learn(["bombay", *SIBLINGS]).warnings if "explicit" not in each)
    assert '"bombay" are unlike' in warning


def test_the_automatic_count_fetches_more_only_where_it_helps(web):
    web.available = 250
    report = web.learn(["twin", *SIBLINGS])
    downloaded = {name: counts["downloaded"] for name, counts in report.classes.items()}
    assert downloaded == {"twin": 200, "persian": 200, "siamese": 40, "sphynx": 40}
    assert_nothing_more_happens(web, "twin")
    assert web.learn(per_class=45).classes["sphynx"]["downloaded"] == 45
    assert web.learn(per_class="auto").classes == web.learn().classes and web.project.settings.automatic


def test_results_that_run_short_of_no_number_that_was_asked_for_are_no_shortfall(web):
    web.results = {"sphynx": ["sphynx"] * 8}
    report = web.learn(SIBLINGS)
    assert warned(report, "Few pictures were found: sphynx 8.") and not warned(report, "short")
    assert_nothing_more_happens(web, "sphynx")


@pytest.mark.parametrize("stop_at", [2, 3])
def test_a_run_that_is_stopped_between_rounds_ends_the_same(web, stop_at, monkeypatch):
    from c2c_hf.pipeline import Pipeline

    web.available, web.results = 90, {"bombay": GIN, "bombay cat": ["bombay"] * 50}
    names, collect, rounds = ["bombay", "twin", "persian", "sphynx"], Pipeline.collect, []

    def stopping(*arguments):
        rounds.append(None)
        if len(rounds) == stop_at:
            raise C2CError("stopped")
        return collect(*arguments)

    monkeypatch.setattr(Pipeline, "collect", stopping)
    with pytest.raises(C2CError, match="stopped"):
        web.learn(names)
    assert not web.project.model_path.exists()
    resumed = web.learn(names)
    assert_nothing_more_happens(web, "twin")
    web.project = Project("unbroken")
    assert web.learn(names).classes == resumed.classes


def test_a_rebuilt_project_keeps_the_kind_and_the_better_query(web):
    web.results = {"bombay": GIN, "bombay cat": ["bombay"] * 12}
    report = web.learn(["bombay", *SIBLINGS])
    web.project.export("links")
    web.project = Project("rebuilt")
    assert web.project.rebuild("links", allow_private_hosts=True, backbone=web.backbone).kinds == report.kinds
    assert web.kept("bombay") == ["bombay"] * 12
    assert web.project.record()["classes"]["bombay"]["searches"][0]["queries"] == ["bombay cat"]
