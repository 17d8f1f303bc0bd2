import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from c2c_hf.app.learn_tab import join_names, split_names
from c2c_hf.app.markup import render
from c2c_hf.app.results_tab import matrix
from c2c_hf.app.review_tab import arrange, pictures_of
from c2c_hf.app.session import LocalSessions, Session
from c2c_hf.core.messages import C2CError
from c2c_hf.report.estimate import NextStep
from tests.app.conftest import finished


def row(hash, status, score, **others):
    usual = {"label": "cat", "found_as": "cat", "reason": "", "decision": None, "labelled": False}
    return usual | {"hash": hash, "status": status, "score": score} | others


def test_names_are_split_by_line_and_comma():
    assert split_names('fox, maine coon,\r\n\n "Paris, Texas"\n12" record') == [
        *("fox", "maine coon", "Paris, Texas", '12" record')
    ]


@given(st.lists(st.text('ab ,"', min_size=1).map(str.strip).filter(bool)))
def test_a_saved_list_survives_its_field(names):
    assert split_names(join_names(names)) == names


def test_the_closest_calls_come_first_and_each_picture_once():
    rows = [
        row("sure", "kept", 0.9),
        row("sure", "dropped", 0.9, reason="duplicate"),
        row("vouched", "kept", 0.1, decision="keep"),
        row("doubtful", "kept", 0.5),
        row("copy", "dropped", 0.9, reason="duplicate"),
        row("junk", "dropped", 0.0, reason="off topic"),
        row("close", "dropped", 0.4, reason="outlier"),
        row(None, "failed", None),
        row("dog", "kept", 0.2, label="dog"),
    ]
    order = {status: [hash for _, hash in keys] for status, keys in arrange(pictures_of(rows), "cat").items()}
    assert order == {"kept": ["doubtful", "sure", "vouched"], "dropped": ["close", "junk", "copy"]}


def test_a_large_matrix_shows_the_confused_classes_and_counts_them_all():
    shown = matrix([[f"c{index}", f"c{index}", 9] for index in range(100)] + [["c98", "c99", 100]])
    assert len(shown["names"]) == 24
    assert {"c98", "c99"} <= set(shown["names"])
    assert (shown["classes"], shown["accuracy"]) == (100, 0.9)


@pytest.mark.parametrize("page", ["javascript:alert(1)", "http://[broken", None])
def test_only_a_web_address_becomes_a_link(page):
    source = {"page": page, "url": "https://www.site.example/a.jpg", "licence": "by", "author": '"><b>me'}
    html = render("source", row=source | {"engine": "bing", "query": "cat"})
    assert 'href="https://www.site.example/a.jpg"' in html
    assert "<b>" not in html


def test_a_query_is_searched_for_one_class(tmp_path, colours, small_backbone):
    with closing(LocalSessions(tmp_path / "project", allow_private_hosts=True)) as sessions:
        sessions.learn("", ["red", "green"], {"engine": [colours.engine], "backbone": [small_backbone], "per_class": 4})
        finished(sessions.of(""))
        with pytest.raises(C2CError, match="for one class"):
            sessions.learn("", ["sky", "sea"], {"query": "blue"})
        sessions.learn("", ["sky"], {"query": "blue"})
        assert finished(sessions.of("")).report.classes["sky"]["queries"] == ["blue"]


def test_nothing_else_changes_a_project_while_a_job_runs(tmp_path):
    release = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        session = Session(tmp_path, pool)
        session.start("learn", lambda progress: release.wait(90) and progress("search", 0, 1))
        for change in (session.retrain, lambda: session.decide("cat", "0", "drop")):
            with pytest.raises(C2CError, match="being made"):
                change()
        session.cancel()
        release.set()
    assert (session.job.report, session.job.error, session.job.running) == (None, "", False)


def test_a_job_ends_at_its_time_limit_and_a_fault_is_logged_not_shown(tmp_path, caplog):
    with ThreadPoolExecutor(1) as pool:
        session = Session(tmp_path, pool, seconds=-1)
        session.start("learn", lambda progress: progress("search", 0, 1))
        assert "stops after" in finished(session).error
        session.start("learn", lambda progress: {}["secret"])
        assert "KeyError" in finished(session).error
    assert "secret" in caplog.text
    assert "secret" not in session.job.error


def test_each_next_step_has_words_of_its_own_and_shows_names_as_text():
    actions = get_args(NextStep.__annotations__["action"])
    said = {render("next_step", step={"action": action, "classes": ["<i>", "b"]}) for action in actions}
    assert len(said) == len(actions) and not any("<i>" in each for each in said)
