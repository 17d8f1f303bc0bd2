from hypothesis import given
from hypothesis import strategies as st

from c2c_hf.core.classlist import ClassSpec
from c2c_hf.search.queries import better_queries, queries_for
from c2c_hf.stats.zero_shot import prompt
from c2c_hf.steer.count import MOST_COUNT, next_count


def test_a_query_that_holds_the_suffix_is_sent_as_typed():
    spec = ClassSpec("bombay", ("cat",), ("black bombay cat breed", "bombay cattery"))
    assert [query.text for query in queries_for(spec)] == ["black bombay cat breed", "bombay cattery cat"]
    assert queries_for(ClassSpec("bird of paradise", ("bird",)))[0].text == "bird of paradise bird"


def test_a_prompt_says_the_kind_once():
    assert prompt("Gir_Cow", "cow") == prompt("gir", "cow") == "a photo of a gir cow"
    assert prompt("moscow", "cow") == "a photo of a moscow cow"


@given(st.from_regex(r"[a-z]{1,8}( [a-z]{1,8})?", fullmatch=True), st.sampled_from(["", "cat", "sea animal"]))
def test_better_queries_differ_and_keep_the_name_and_kind(name, kind):
    queries = better_queries(name, kind)
    assert len(set(queries)) == 3
    assert all(query.startswith(name) and kind in query for query in queries)


@given(st.integers(1, MOST_COUNT), st.integers(0, MOST_COUNT), st.floats(0, 0.5))
def test_the_count_never_falls_and_never_passes_the_limit(count, good, gain):
    assert count <= next_count(count, good, gain) <= next_count(count, 0, gain) <= MOST_COUNT
