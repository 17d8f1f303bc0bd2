from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from c2c_hf.core.messages import C2CError
from c2c_hf.search import resolve_engines
from tests.search.fakes import links
from tests.support.hub import loopback_hub


def touch(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(b"picture")


def stems(result):
    return [Path(hit.url).stem for hit in result[0]]


def table(text):
    Path("links.csv").write_text(text.replace("URL/", "https://pictures.example/"), encoding="utf-8")
    return ["table:links.csv"]


def test_a_folder_answers_by_class_in_file_name_order_and_is_read_afresh(search):
    touch("web/maine_coon/b.jpg", "web/maine_coon/a.png", "web/maine_coon/notes.txt", "web/AC_DC/c.jpg", "out/x.jpg")
    assert resolve_engines(["folder:web"]) == [f"folder:{Path('web').resolve()}"]
    assert stems(search(["folder:web"], "Maine Coon", suffixes=("cat", "kitten"))) == ["a", "b"]
    touch("web/maine_coon/0.jpg")
    assert stems(search(["folder:web"], "Maine Coon")) == ["0", "a", "b"]
    assert stems(search(["folder:web"], "AC/DC")) == ["c"]
    assert stems(search(["folder:web"], "../out")) == stems(search(["folder:web"], "..")) == []


def test_a_folder_serves_the_suffixs_domain(search):
    touch("web/Art/dog/a.jpg", "web/photo/dog/p.jpg")
    assert stems(search(["folder:web"], "dog", suffixes=("art",))) == ["a"]
    hits, searcher = search(["folder:web"], "dog")
    assert hits == [] and "one level deeper" in searcher.warnings[0] and "Art" in searcher.warnings[0]


def test_a_folder_serves_periods_that_lie_wholly_in_the_range(search):
    touch("web/2019/dog/a.jpg", "web/2019/dog/b.jpg", "web/2020-03-01/dog/c.jpg", "flat/dog/d.jpg", "flat/1984/e.jpg")
    hits, _ = search(["folder:web"], "dog")
    assert [(Path(hit.url).stem, hit.date) for hit in hits] == [("a", "2019"), ("c", "2020-03-01"), ("b", "2019")]
    assert stems(search(["folder:web"], "dog", until=2019)) == ["a", "b"]
    assert stems(search(["folder:web"], "dog", since="2019-06")) == ["c"]
    assert stems(search(["folder:flat"], "1984")) == ["e"]
    with pytest.raises(C2CError, match="cannot filter by date"):
        search(["folder:flat"], "dog", since=2019)


def test_a_table_filters_ranks_and_credits(search):
    engines = table(
        "Class;Image URL;Domain;Date;License;Author;Rank\n"
        "Red_Fox.;URL/a;art;2019-05-01;CC BY 4.0;Ann;10\n"
        "red fox;URL/b;photo;2020;cc-by-nc;;9\n"
        "red fox;URL/c;photo;NA;ask me;;NaN\n"
        "wolf;URL/d;photo;2019;cc0;;1\n"
    )
    assert stems(search(engines)) == ["b", "a", "c"]
    assert stems(search(engines, suffixes=("Photo",))) == ["b", "c"]
    assert stems(search(engines, since=2020)) == ["b"]
    (hit,), searcher = search(engines, licence="open")
    assert "'ask me'" in searcher.warnings[0]
    assert (hit.rank, hit.licence, hit.author, hit.date, hit.local) == (1, "CC BY 4.0", "Ann", "2019-05-01", False)
    hits, searcher = search(engines, suffixes=("animal",))
    assert len(hits) == 3 and "no row has the suffix 'animal'" in searcher.warnings[0]


def test_a_table_is_never_used_unfiltered_and_guesses_no_date(search):
    with pytest.raises(C2CError, match="cannot filter by licence"):
        search(table("label,url\nred fox,URL/a\n"), licence="open")
    engines = table("label,url,date\nred fox,URL/a,01/02/2019\n")
    with pytest.raises(C2CError, match="'01/02/2019' is not a date"):
        search(engines, since=2019)
    (hit,), searcher = search(engines)
    assert hit.date is None and "'01/02/2019' is not a date" in searcher.warnings[0]


def test_a_local_table_may_name_files_beside_it(search):
    touch("pictures/a.jpg", "pictures/b.jpg")
    urls = ["pictures/a.jpg", "pictures\\b.jpg", "pictures/gone.jpg", Path("pictures/a.jpg").resolve(), "x" * 5000]
    hits, searcher = search(table("label,url\n,URL/z\n" + "".join(f"red fox,{url}\n" for url in urls)))
    assert [(Path(hit.url).name, hit.local) for hit in hits] == [("a.jpg", True), ("b.jpg", True)]
    assert "skipped 3 of the rows" in searcher.warnings[0] and "no label" in searcher.warnings[1]


def test_a_dataset_gives_web_links_only(search):
    import datasets

    touch("a.jpg")
    rows = datasets.Dataset.from_dict({"label": ["red fox"] * 2 + ["wolf"], "url": ["a.jpg", *links(2)]})
    rows.class_encode_column("label").to_parquet("set/train.parquet")
    assert stems(search(["table:set"])) == ["0"]
    with loopback_hub() as hub:
        hub.add("dataset", "someone/links", "set")
        assert stems(search(["table:someone/links"])) == ["0"]


def test_a_dataset_that_cannot_be_loaded_is_one_line(search):
    with pytest.raises(C2CError, match="Cannot load the dataset nobody/nothing"):
        search(["table:nobody/nothing"])


def test_a_parquet_table_with_typed_columns(search):
    columns = {"label": pa.array(["red fox"] * 2).dictionary_encode(), "url": links(2), "year": [2019.0, None]}
    pq.write_table(pa.table(columns | {"tags": [["a"], []]}), "links.parquet")
    assert stems(search(["table:links.parquet"], until=2019)) == ["0"]
