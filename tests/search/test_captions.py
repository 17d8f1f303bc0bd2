"""`table:` on lists of links and captions."""

import csv
import gzip
import json
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from c2c_hf.core.classlist import ClassSpec
from c2c_hf.core.messages import C2CError
from c2c_hf.readers import link_lists
from c2c_hf.search import Query, Searcher, captions, queries_for
from c2c_hf.search.engines.table import Table
from tests.support.hub import loopback_hub

HOST = "https://pictures.example/"


def write(texts, path="list.parquet", first=0, **columns):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    links = [f"{HOST}{number}" for number in range(first, first + len(texts))]
    pq.write_table(pa.table({"URL": links, "TEXT": pa.array(texts, pa.string())} | columns), path)
    return path


def found(source, *classes, **filters):
    """The row numbers of the first class's hits, and the warnings."""
    queries = [queries_for(ClassSpec(each) if isinstance(each, str) else each, **filters) for each in classes]
    with Searcher([f"table:{source}"], None) as searcher:
        searcher.check(query for each in queries for query in each)
        return [int(hit.url.removeprefix(HOST)) for hit in searcher.hits(queries[0])], " ".join(searcher.warnings)


@pytest.fixture
def passes(monkeypatch):
    calls, search = [], captions.search
    monkeypatch.setattr(captions, "search", lambda *given: calls.append(len(given[1])) or search(*given))
    return calls


@pytest.mark.parametrize(
    ("name", "matching", "others"),
    [
        ("cat", ["CAT", "a cat.", "(cat)", "cat's toy", "my_cat-1", "cat™"], ["category", "bobcat", "caté", "", None]),
        (
            "Maine_Coon",
            ["maine-coon", "MAINE \n Coon", "maine\u00a0coon"],
            ["coon maine", "maine", "coon", "maine a coon"],
        ),
        ("crème brûlée", ["Creme Brulee", "CRE\u0300ME BRÛLÉE!"], ["creme"]),
        ("strasse", ["Straße", "Stra\u00adsse"], ["Hauptstraße"]),
        ("St. Bernard", ["st bernard"], ["first bernard"]),
        ("кошка", ["Рыжая КОШКА"], ["кошками"]),
        ("柴犬", ["可愛い柴犬の写真", "4K柴犬"], ["犬と柴"]),
        ("リス", ["木の上のリスです", "ﾘｽ"], ["クリスマス", "リズ"]),
        ("แมว", ["รูปแมวน่ารัก"], ["แมลง"]),
        ("개", ["귀여운 개"], ["개미", "객"]),
        ("बिल्ली", ["काली बिल्ली"], ["बिल्ला"]),
        ("قطة", ["قِطَّة صغيرة"], ["نقطة"]),
        ("🐈", [], ["🐈", "", "cat"]),
    ],
)
def test_whole_words(name, matching, others):
    assert sorted(found(write(matching + others), name)[0]) == list(range(len(matching)))


WORDS = st.sampled_from(["a", "ab", "b", "B", "é", "e"])


@given(
    st.lists(st.lists(WORDS | st.sampled_from([" ", "-", ", ", "\n"]), max_size=8).map("".join), min_size=1),
    st.lists(WORDS, min_size=1, max_size=2).map(" ".join),
)
def test_the_same_rows_match_as_with_a_regular_expression(texts, name):
    def plain(text):
        return " ".join(re.findall(r"\w+", text.lower().replace("é", "e")))

    with tempfile.TemporaryDirectory() as folder:
        numbers, _ = found(write(texts, Path(folder, "list.parquet")), name)
    assert sorted(numbers) == [n for n, text in enumerate(texts) if re.search(rf"\b{plain(name)}\b", plain(text))]


def test_the_best_matches_come_first():
    best_first = ["Bengal cat", "a Bengal cat asleep on the sofa", "Bengal cat, Sphynx cat", "cat: Bengal", "Bengal"]
    classes = [ClassSpec(name, ("cat",)) for name in ("bengal", "sphynx")]
    numbers, warned = found(write(best_first[::-1]), *classes)
    assert numbers == [4, 3, 2, 1, 0]
    assert "too few captions with the suffix 'cat'" in warned


def test_no_loose_match_comes_while_another_query_has_exact_ones():
    source = write(["bengal tiger", "bengal kitten", *["a bengal cat"] * 3])
    assert found(source, ClassSpec("bengal", ("kitten", "cat")))[0] == [1, 2, 3, 4, 0]


def test_queries_come_before_the_name_and_may_exclude_words():
    source = write(["jaguar", "a resting Panthera onca", "jaguar car", "jaguar E-type", "Panthera onca toy"])
    jaguar = ClassSpec("jaguar", queries=('panthera onca -toy -car -"e type"',))
    assert found(source, jaguar)[0] == [1, 0]


def test_a_longer_name_is_not_taken_for_a_shorter_one():
    source = write(["hot dog", "dog", "a dog eats a hot dog", "Persian cat", "Persian rug"])
    assert found(source, "dog", "hot dog")[0] == [1, 2]
    assert found(source, "hot dog", "dog")[0] == [0, 2]
    assert found(source, ClassSpec("Persian cat", ("cat",)))[0] == [3]


def test_a_class_whose_turn_comes_later_keeps_its_captions_with_the_name_alone():
    source = write(["bengal cat", "bengal", "sphynx cat", "sphynx", "a sphynx"])
    bengal, sphynx = (queries_for(ClassSpec(name, ("cat",))) for name in ("bengal", "sphynx"))
    with Searcher([f"table:{source}"], None) as searcher:
        searcher.check([*bengal, *sphynx])
        searcher.know(["bengal", "sphynx"])
        assert [len(list(searcher.hits(queries))) for queries in (bengal, sphynx)] == [2, 3]


@pytest.mark.parametrize("flag", [{"NSFW": ["UNLIKELY", None, "NSFW", "UNSURE"]}, {"punsafe": [1e-5, None, 0.9, 0.5]}])
def test_similarity_ranks_and_flagged_rows_are_left_out(flag):
    numbers, warned = found(write(["fox"] * 4, similarity=[0.3, 0.4, 0.5, 0.5], **flag), "fox")
    assert numbers == [1, 0] and "2 matching rows marked as NSFW" in warned


def test_filters_apply_before_the_best_are_chosen(monkeypatch):
    monkeypatch.setattr(captions, "_MOST_KEPT", 1)
    licences, dates = ["?", "ask me", "creativecommons.org/licenses/by/3.0/"], ["2019", "01/02/2020", "2020-05-01"]
    source = write(["fox", "a fox", "a red fox"], LICENSE=licences, date=dates)
    numbers, warned = found(source, "fox", licence="open")
    assert numbers == [2] and "'ask me'" in warned
    numbers, warned = found(source, "fox", since=2020)
    assert numbers == [2] and "'01/02/2020' is not a date" in warned
    assert "left out dates: '01/02/2020'" in found(write(["fox"], date=["01/02/2020"]), "fox")[1]
    with pytest.raises(C2CError, match="cannot filter by licence"):
        found(write(["fox"]), "fox", licence="open")


def test_only_the_best_are_kept_across_batches_and_the_cut_is_reported(monkeypatch):
    monkeypatch.setattr(captions, "_MOST_KEPT", 150)
    monkeypatch.setattr(link_lists, "_BATCH_BYTES", 1)
    lengths = [number * 37 % 200 for number in range(1000)]
    for first in range(0, 1000, 100):
        write([f"fox x{'x' * length}" for length in lengths[first : first + 100]], f"set/{first:03}.parquet", first)
    numbers, warned = found("set", "fox")
    assert numbers == sorted(range(1000), key=lengths.__getitem__)[:150]
    assert "only the best 150" in warned


def test_a_run_of_repeated_links_does_not_end_the_search():
    pq.write_table(pa.table({"url": [f"{HOST}0"] * 500 + [f"{HOST}1"], "caption": ["fox"] * 501}), "list.parquet")
    assert found("list.parquet", "fox")[0] == [0, 1]


def test_one_pass_serves_all_that_was_announced_and_opening_makes_none(passes):
    names = ["fox", "owl", "elk", "bee", "ant", "yak"]
    engine, queries = Table(str(Path(write(names)).resolve())), [Query(name, name) for name in names]
    for query in queries[:3]:
        engine.expect(query)
    assert passes == []
    with ThreadPoolExecutor(3) as pool:
        pages = list(pool.map(lambda query: engine.page(query, None), queries[:3]))
    for query in queries[:5]:
        engine.expect(query)
    pages += [engine.page(query, None) for query in queries[3:]]
    assert [page.hits[0].url for page in pages] == [f"{HOST}{number}" for number in range(6)]
    assert passes == [3, 2, 1]


def test_closing_the_engine_stops_its_pass():
    engine = Table(str(Path(write(["fox"])).resolve()))
    engine.close()
    with pytest.raises(C2CError, match="was stopped"):
        engine.page(Query("fox", "fox"), None)


ROWS = [(f"{HOST}0", '"Big" owl, café'), (f"{HOST}1", "a red fox; asleep"), (f"{HOST}2", "fox")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize(
    "header", [[], [["My list"], []], [["Image URL", "Alt text"]], [["My list"], [], ["url", "caption"]]]
)
def test_delimited_files(encoding, delimiter, header):
    with Path("list.csv").open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([*header, *ROWS])
    assert found("list.csv", "fox") == ([2, 1], "")
    assert found("list.csv", "cafe") == ([0], "")


def test_conceptual_captions_has_no_header_and_no_quoting():
    Path("cc.tsv.gz").write_bytes(gzip.compress(f'"an owl\t{HOST}0\na fox\t{HOST}1\n5" fox\t{HOST}2\n'.encode()))
    assert found("cc.tsv.gz", "fox") == ([1, 2], "")


def test_rows_with_no_header_may_end_in_a_separator():
    Path("list.tsv").write_text(f"```tsv\n{HOST}0\towl\t\n{HOST}1\tfox\t\n```\n")
    assert found("list.tsv", "fox") == ([1], "")


@pytest.mark.parametrize("column", ["caption", "label"])
def test_json_lines(column):
    rows = [{"url": f"{HOST}{n}", column: text, "tags": [n]} for n, text in enumerate([None, "fox", "owl"])]
    Path("list.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert found("list.jsonl", "fox")[0] == [1]


def test_a_stray_quote_never_gives_a_link_another_rows_caption():
    lines = ["url,caption,author", f'{HOST}0,"an owl,Ann', f"{HOST}1,fox,Ann", f'{HOST}2,elk",Ann', f"{HOST}3,a fox"]
    Path("list.csv").write_text("\n".join([*lines, f"{HOST}4,fox,too,many", f'{HOST}5,"the fox\nof {HOST}",Ann']))
    numbers, warned = found("list.csv", "fox")
    assert numbers == [3, 5] and "stray quotes or the wrong number of cells" in warned


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b"url,words\nhttps://a.example/,fox\n", "or caption and url .found 'url,words'"),
        (b"https://a.example/\tfox\tAnn\n", "needs a header row"),
        (b"https://a.example/\thttps://b.example/\n", "needs a header row"),
        (b"url,caption\n", "has no rows"),
        (b"url,caption,caption\n", "two columns"),
        (b"url,caption\n" + b"https://a.example/,fox\n" * 20_000 + b"https://a.example/,caf\xe9\n", "not UTF-8"),
    ],
    ids=range(6),
)
def test_a_list_that_cannot_be_read_says_why(data, said):
    Path("list.csv").write_bytes(data)
    with pytest.raises(C2CError, match=said):
        found("list.csv", "fox")


def test_a_hub_datasets_shards_are_read_as_they_are_and_name_no_local_file(monkeypatch):
    monkeypatch.setattr("datasets.load_dataset", None)
    for number, name in enumerate(["train-0", "train-1", "test-0"]):
        write(["fox"], f"set/data/{name}.parquet", number)
    Path("mine.jpg").touch()
    pq.write_table(pa.table({"url": ["mine.jpg"], "caption": ["fox"]}), "set/data/train-2.parquet")
    with loopback_hub() as hub:
        hub.add("dataset", "someone/list", "set")
        Table("someone/list")
        assert not [request for request in hub.requests if "train-1" in request.path]
        numbers, warned = found("someone/list", "fox")
        assert numbers == [0, 1] and "not an http(s) link" in warned

        mine = json.dumps(str(Path(write(["fox"], "mine.parquet")).resolve()))
        Path("set/README.md").write_text(f"---\nconfigs:\n- config_name: default\n  data_files: {mine}\n---\n")
        hub.add("dataset", "someone/other", "set")
        with pytest.raises(C2CError, match="don't belong to someone/other"):
            found("someone/other", "fox")
