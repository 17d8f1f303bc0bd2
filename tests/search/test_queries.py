from datetime import date

import pytest

from c2c_hf.core.classlist import ClassSpec
from c2c_hf.core.messages import C2CError
from c2c_hf.search import Searcher, queries_for
from c2c_hf.search.licences import allowed_licences, licence_code
from c2c_hf.search.queries import refuse_explicit
from tests.search.fakes import links, searxng


@pytest.mark.parametrize(
    ("spec", "texts"),
    [
        (ClassSpec("maine_coon", ("cat",)), ["maine coon cat"]),
        (ClassSpec("Persian Cat", ("cat",)), ["Persian Cat"]),
        (ClassSpec("bobcat", ("cat",)), ["bobcat cat"]),
        (ClassSpec("x", ("a", "b"), ("p", "q")), ["p a", "q a", "p b", "q b"]),
        (ClassSpec("!safeoff :fr x-ray -fish"), ["safeoff fr x-ray fish"]),
        (ClassSpec("jaguar", queries=("jaguar -car -!safeoff",)), ["jaguar -car -safeoff"]),
    ],
)
def test_query_text(spec, texts):
    assert [(query.label, query.text) for query in queries_for(spec)] == [(spec.name, text) for text in texts]


def test_a_range_covers_whole_periods_and_must_run_forwards():
    (query,) = queries_for(ClassSpec("x"), since=2019, until="2020-02")
    assert (query.since, query.until) == (date(2019, 1, 1), date(2020, 2, 29))
    with pytest.raises(C2CError, match="swap"):
        queries_for(ClassSpec("x"), since=2020, until=2019)


@pytest.mark.parametrize(
    "name", ["african ass", "NUDE", "nude_beach", "pörn", "\uff50orn", "po\u200drn", "naked mole rat xxx", "big tits"]
)
def test_explicit_words_are_stopped(name):
    with pytest.raises(C2CError, match=r"explicit word.*name,query"):
        refuse_explicit(*queries_for(ClassSpec(name)))


def test_ordinary_names_are_sent(start, search):
    server = start("searxng", lambda request: searxng(links(1)))
    names = [
        "blue tit",
        "great tits",
        "cocker spaniel",
        "sperm whale",
        "blue-footed booby",
        "naked mole-rat",
        "pussy willow",
        "cockatoo",
        "shiitake",
        "Andean cock-of-the-rock",
        "Essex skipper",
        "sextant",
        "chicken breast",
        "rapeseed",
        "cumin",
        "bass",
        "nudibranch",
        "cock's comb",
        "analog",
    ]
    for name in names:
        search(["searxng"], name, limit=1)
    assert [request.query["q"] for request in server.requests] == names


def test_an_explicit_label_is_learnable_under_another_query_or_from_a_folder(start):
    server = start("searxng", lambda request: searxng(links(1)))
    plain, latin = (queries_for(ClassSpec("african ass", queries=queries)) for queries in ((), ("Equus africanus",)))
    with Searcher(["searxng"], None) as searcher:
        for call in (searcher.check, searcher.hits):
            with pytest.raises(C2CError, match="'ass'"):
                call([*latin, *plain])
        assert not server.requests
        assert next(searcher.hits(latin)).query == "Equus africanus"
    with Searcher(["folder:."], None) as searcher:
        assert list(searcher.hits(plain)) == []


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("CC BY-SA 3.0 de", "by-sa"),
        ("cc-by-nc", "by-nc"),
        ("https://creativecommons.org/licenses/by-nc-nd/4.0/", "by-nc-nd"),
        ("http://creativecommons.org/publicdomain/zero/1.0/", "cc0"),
        ("Attribution-NonCommercial-ShareAlike License", "by-nc-sa"),
        ("Creative Commons Attribution 4.0 International", "by"),
        ("CC BY 4.0 NC", "by-nc"),
        ("Public domain", "pdm"),
        ("not public domain", None),
        ("by permission only", None),
        ("All Rights Reserved", None),
        ("No known copyright restrictions", None),
        (None, None),
    ],
)
def test_licences_are_recognised_and_doubt_counts_against(text, code):
    assert licence_code(text) == code


def test_licence_filters():
    assert allowed_licences("CC0, cc-by") == {"cc0", "by"}
    assert allowed_licences("open") < allowed_licences("commercial") < allowed_licences("cc")
    assert not any("nc" in code for code in allowed_licences("commercial"))
    with pytest.raises(C2CError, match="Unknown licence 'free'"):
        queries_for(ClassSpec("x"), licence="free")
