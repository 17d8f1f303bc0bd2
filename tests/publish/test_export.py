import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from datasets import Value, load_dataset

from c2c_hf.core.messages import C2CError
from c2c_hf.publish import export, read_links
from tests.publish.plain import links_of, record_of, row, rows_of


def exported(rows, folder="links", **settings):
    return export(record_of(rows, **settings), rows, Path(folder))


def test_exporting_again_loads_the_new_rows():
    exported(rows_of("a", "b"))
    first = load_dataset("links", split="train")
    assert first.features["url"] == Value("string")
    assert {"label", "step", "engine", "rank", "page", "licence", "author", "hash"} < set(first.column_names)
    exported([*rows_of("a", "b"), row("c", 0, step=2)])
    assert list(load_dataset("links", split="train")["label"]) == ["a", "a", "b", "b", "c"]
    assert len(links_of(read_links("links"))) == 5


def test_the_cards_snippet_runs_in_each_folder(monkeypatch, capsys, tmp_path):
    for name in ("one", "two"):
        monkeypatch.chdir(exported(rows_of(name), tmp_path / name).folder)
        exec(Path("README.md").read_text().split("```python\n")[1].split("```")[0], {})
        assert capsys.readouterr().out.split() == [row(name, 0)["url"], name]


def test_nothing_local_leaves(tmp_path):
    rows = [
        row("a", 0, engine="searxng:http://secret.lan", thumbnail="http://secret.lan/image_proxy?url=x"),
        row("a", 1, engine="table:/secret/links.csv", page="file:///secret/page.html", detail="secret"),
        row("a", 2, url="http://secret.lan/image_proxy?url=x"),
        row("a", 3, url="https://ann:secret@pictures.example/3.jpg"),
        row("a", 4, url="/secret/4.jpg", local=True, engine="folder:/secret"),
        row("a", 5, url="/secret/5.jpg", local=True, labelled=True),
        row("a", 6, url="https://pictures.example/secret.jpg", status="withdrawn", reason="withdrawn"),
    ]
    local = {"backbone": ["/secret/model"], "engine": ["folder:/secret"], "labelled": ["/secret"]}
    result = exported(rows, evaluation={"accuracy": 1, "test": "/secret"}, **local)
    assert (result.links, sorted(result.left_out.values())) == (2, [1, 1, 2])
    assert "4 pictures have no link" in result.warnings[0]
    for path in result.folder.rglob("*.*"):
        assert "secret" not in (str(pq.read_table(path).to_pylist()) if path.suffix == ".parquet" else path.read_text())


def test_links_to_private_addresses_are_pointed_out():
    (warning,) = exported([row("a", 0), row("a", 1, url="http://127.0.0.1/1.jpg")]).warnings
    assert warning.startswith("Links to private addresses: 1.")


def test_no_links_is_an_error_and_not_an_empty_split():
    with pytest.raises(C2CError, match="from a local folder: 1"):
        exported([row("a", 0, url="/a.jpg", local=True)])
    assert not Path("links").exists()


def test_a_folder_with_other_files_is_left_alone():
    Path("README.md").write_text("mine")
    with pytest.raises(C2CError, match="new or empty folder"):
        exported(rows_of("a"), ".")
    assert Path("README.md").read_text() == "mine"


def edited(columns, manifest=None):
    folder = exported(rows_of("a")).folder
    pq.write_table(pa.table(columns), next(folder.glob("links/*")))
    if manifest is not None:
        (folder / "c2c-dataset.json").write_text(json.dumps(manifest))
    return folder


def test_a_strangers_dataset_gives_only_web_links_and_exported_settings(tmp_path):
    urls = ["https://pictures.example/1.jpg", str(tmp_path / "mine.jpg"), (tmp_path / "mine.jpg").as_uri(), None]
    settings = {"head": "ncm", "per_class": "many", "backbone": str(tmp_path), "allow_private_hosts": True}
    manifest = {"format": 1, "classes": {}, "settings": settings | {"engine": [f"folder:{tmp_path}"]}}
    shared = read_links(
        edited({"url": urls, "label": ["a"] * 4, "thumbnail": urls[::-1], "local": [True] * 4}, manifest)
    )
    assert [(each["url"], each["thumbnail"], each.get("local")) for each in links_of(shared)] == [(urls[0], None, None)]
    assert (shared.refused, shared.settings) == (3, {"head": "ncm"})


def test_a_dataset_saved_again_with_class_labels_keeps_its_names():
    exported(rows_of("b", "a", each=1))
    load_dataset("links", split="train").class_encode_column("label").to_parquet("again/data/train-0.parquet")
    assert [each["label"] for each in links_of(read_links("again"))] == ["b", "a"]


@pytest.mark.parametrize(
    ("columns", "manifest", "message"),
    [
        ({"url": ["https://a.example/"]}, None, "columns url and label"),
        ({"url": [{"path": "mine.jpg"}], "label": ["a"]}, None, "columns url and label"),
        ({"url": ["mine.jpg"], "label": ["a"]}, None, "None of the 1 rows"),
        ({"url": ["https://a.example/"], "label": ["a"]}, {"format": 2}, "newer c2c-hf"),
        ({"url": ["https://a.example/"], "label": ["a"]}, [], "is damaged"),
    ],
)
def test_a_bad_dataset_is_named(columns, manifest, message):
    with pytest.raises(C2CError, match=message):
        read_links(edited(columns, manifest))
