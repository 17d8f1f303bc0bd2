from itertools import count
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from c2c_hf.download import Outcome
from c2c_hf.gather import Wanted, gather
from c2c_hf.search import Hit


def gathered(links, picture_of, wanted):
    """The downloader answers in reverse, as hosts may."""

    def get(asked):
        for link in reversed(asked):
            picture = picture_of(int(link.url))
            yield Outcome(link.url, "ok" if picture else "dead", picture=picture)

    searcher = SimpleNamespace(hits=lambda queries: (Hit(str(index)) for index in links))
    (found,) = gather([Wanted([], wanted)], searcher, SimpleNamespace(get=get, store=SimpleNamespace(get=str)))
    return [outcome.picture for _, outcome in found]


@given(st.lists(st.sampled_from([None, *"abcdefgh"]), max_size=40), st.integers(1, 9))
def test_the_shortest_run_of_hits_that_has_enough_distinct_pictures_is_taken(pictures, wanted):
    enough = (end for end in range(len(pictures)) if len(set(pictures[:end]) - {None}) == wanted)
    assert gathered(range(len(pictures)), pictures.__getitem__, wanted) == pictures[: next(enough, None)]


def test_dead_links_without_end_are_given_up_on():
    assert gathered(count(), lambda index: None, 5) == [None] * 150
