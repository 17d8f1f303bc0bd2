import threading
from concurrent.futures import ThreadPoolExecutor
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from c2c_hf.app import markup
from c2c_hf.app.jobs import LEARN, RETRAIN
from c2c_hf.app.learn_tab import join_names, split_names
from c2c_hf.app.results_tab import matrix
from c2c_hf.app.session import Session
from c2c_hf.app.uploads import Uploads
from c2c_hf.core.messages import C2CError
from c2c_hf.report.estimate import NextStep
from tests.app.conftest import finished

PARTS = markup._TEMPLATES.get_template("parts.html").module


def test_names_are_split_by_line_and_comma():
    assert split_names('fox, maine coon,\r\n\n "Paris, Texas"\n12" record') == [
        *("fox", "maine coon", "Paris, Texas", '12" record')
    ]


@given(st.lists(st.text('ab ,"', min_size=1).map(str.strip).filter(bool)))
def test_a_saved_list_survives_its_field(names):
    assert split_names(join_names(names)) == names


def test_a_large_matrix_shows_the_confused_classes_and_counts_them_all():
    shown = matrix([[f"c{index}", f"c{index}", 9] for index in range(100)] + [["c98", "c99", 100]])
    assert len(shown["names"]) == 24
    assert {"c98", "c99"} <= set(shown["names"])
    assert (shown["classes"], shown["sizes"]["c98"]) == (100, 109)


@pytest.mark.parametrize("page", ["javascript:alert(1)", "http://[broken", None])
def test_only_a_web_address_becomes_a_link(page):
    source = {"page": page, "url": "https://www.site.example/a.jpg", "licence": "by", "author": '"><b>me'}
    html = PARTS.source(source | {"engine": "bing", "query": "cat"})
    assert 'href="https://www.site.example/a.jpg"' in html
    assert "<b>" not in html


def test_each_next_step_has_words_of_its_own_and_shows_names_as_text():
    actions = get_args(NextStep.__annotations__["action"])
    said = {PARTS.next_step({"action": action, "classes": ["<i>", "b"]}, hosted=False) for action in actions}
    assert len(said) == len(actions) and not any("<i>" in each for each in said)


def test_nothing_else_changes_a_project_while_a_job_runs(tmp_path):
    release = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        session = Session(tmp_path, pool)
        session.start(LEARN, lambda project: release.wait(90) and project.progress("search", 0, 1))
        with pytest.raises(C2CError, match="Learning is still going on"):
            session.start(RETRAIN, lambda project: None)
        session.cancel("an earlier job")
        assert not session.job.cancelled.is_set()
        session.cancel(session.job.id)
        release.set()
    assert (session.job.finished, session.job.error, session.job.running) == (False, "", False)


def test_a_job_ends_at_its_time_limit_and_a_fault_is_logged_not_shown(tmp_path, caplog):
    with ThreadPoolExecutor(1) as pool:
        session = Session(tmp_path, pool)
        session.most_seconds = -1
        session.start(LEARN, lambda project: project.progress("search", 0, 1))
        assert "stops after" in finished(session).error
        session.start(LEARN, lambda project: {}["secret"])
        assert "KeyError" in finished(session).error
    assert "secret" in caplog.text
    assert "secret" not in session.job.error


def test_the_oldest_uploads_make_room_and_a_batch_that_lost_some_is_refused():
    uploads, data = Uploads(100_000, most_bytes_each=200_000, most_bytes=300_000), bytes(100_000)
    for token, batch, name in ("a1x", "a1y", "a2x"):
        uploads.receive(token, batch, name, data)
    with pytest.raises(C2CError, match="Not all of those files"):
        uploads.batch("a", "1", "2")
    folder = uploads.batch("a", "2", "1")
    assert uploads.without_folders(f"Skipped {folder / 'x'}.") == "Skipped x."
    for name in "xy":
        uploads.receive("b", "1", name, data)
    assert not folder.exists() and uploads.batch("b", "1", "2").exists()
    uploads.close()
