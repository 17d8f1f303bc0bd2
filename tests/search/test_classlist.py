import csv
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from c2c_hf.core.classlist import MAX_CLASSES, ClassSpec, check_classes
from c2c_hf.core.messages import C2CError
from c2c_hf.readers.class_lists import read_classes


def read(ending, text, encoding="utf-8"):
    path = Path(f"classes.{ending}")
    path.write_bytes(text.encode(encoding))
    return read_classes(path)


@pytest.mark.parametrize(("encoding", "mark"), [("utf-8", ""), *((f"utf-{n}", "\ufeff") for n in (8, "16le", "16be"))])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("ending", ["txt", "csv", "yaml"])
def test_encodings_newlines_blank_rows_and_repeats(ending, newline, encoding, mark):
    dash = "- " if ending == "yaml" else ""
    lines = [f"{dash}Crème brûlée ", "", f"{dash}猫", f"{dash}cre\u0300me_brûlée"]
    assert read(ending, mark + newline.join(lines), encoding) == [ClassSpec("Crème brûlée"), ClassSpec("猫")]


@pytest.mark.parametrize(
    ("ending", "text"),
    [
        ("csv", "name,suffix,query\nass,,Equus africanus\npuma,cat,\npuma,animal,\n"),
        ("csv", "sep=;\nMy classes;;\n;;\n NAME ;Suffix;Query\nass;;Equus africanus\n;;\npuma;cat|animal\n"),
        ("csv", ',Label,query,suffix,notes\n0, "ass",Equus africanus,,x\n1,puma,,cat; animal,\n'),
        ("txt", "Name\tSuffix\tQuery\nass\t\tEquus africanus\npuma\tcat|animal\t\n"),
        ("yaml", "- {Name: ass, query: Equus africanus}\n- name: puma\n  suffix: [cat, animal]\n"),
        ("yml", "classes:\n  ass: Equus africanus\n  puma: {suffixes: [cat, animal], query: null}\n"),
        ("json", '[{"ass": ["Equus africanus"]}, {"name": "puma", "suffix": ["cat", "animal"]}]'),
    ],
)
def test_suffixes_and_queries(ending, text):
    assert read(ending, text) == [ClassSpec("ass", (), ("Equus africanus",)), ClassSpec("puma", ("cat", "animal"))]


@pytest.mark.parametrize(
    ("ending", "text", "names"),
    [
        ("txt", '# fish\ntench, Tinca tinca\n12" record\n#2 pencil', ["tench, Tinca tinca", '12" record', "#2 pencil"]),
        ("csv", "```csv\nname\ncat\n```\n", ["cat"]),
        ("txt", "box\nlabel\nname\n", ["box", "label", "name"]),
        ("txt", "cat; dog; bird", ["cat", "dog", "bird"]),
        ("txt", "cat;\ndog;\n", ["cat", "dog"]),
        ("txt", "name\ntench, Tinca tinca\n", ["tench, Tinca tinca"]),
        ("csv", "cat,dog,bird\n", ["cat", "dog", "bird"]),
        ("csv", "box,\nlabel,\n", ["box", "label"]),
        ("csv", "My classes\n\nName\ncat\n", ["cat"]),
        ("csv", "#,name\n1,cat\n", ["cat"]),
        ("csv", "name\nNA\nnull\n007\n", ["NA", "null", "007"]),
        ("yaml", "[no, 007, 1.10, null, 2020-01-01]", ["no", "007", "1.10", "null", "2020-01-01"]),
        ("yaml", "names:\n  0: cat\n  1: dog\n", ["cat", "dog"]),
        ("yaml", "747: Boeing 747\n737: Boeing 737\n", ["747", "737"]),
    ],
)
def test_names_are_read_as_meant(ending, text, names):
    assert [spec.name for spec in read(ending, text)] == names


def test_a_row_with_no_query_keeps_the_name_among_its_synonyms():
    assert read("csv", "name,query\npuma,\npuma,cougar\n") == [ClassSpec("puma", (), ("puma", "cougar"))]


def test_a_yaml_suffix_for_all():
    specs = read("yaml", "suffix: cat\nclasses: [bengal, {name: pug, suffix: dog}]")
    assert [spec.suffixes for spec in specs] == [("cat",), ("dog",)]


@pytest.mark.parametrize(
    ("ending", "text", "said"),
    [
        ("txt", "\n \n", "names no class"),
        ("csv", "name,suffix\n", "names no class"),
        ("txt", "cat, dog, bird", "one line with commas"),
        ("txt", "cat\x1b[31m\ndog", "control character"),
        ("txt", "x" * 201, "limit of 200"),
        ("txt", "cat\n---\n", "is empty"),
        ("csv", "bengal,cat\npug,dog\n", "line 1 has several columns"),
        ("csv", "name,query\ncat,a\ntench, Tinca,b\n", "line 3: more cells"),
        ("csv", 'name\n"cat\ndog\n', "line 2: not valid CSV"),
        ("csv", 'name\n"cat\ndog"\n', "line break"),
        ("csv", "name,query\n,cougar\n", "has no name"),
        ("csv", "name,Name\na,b\n", "same name"),
        ("csv", "name,qeury\na,b\n", "'qeury'.*query"),
        ("csv", "cat\nname\ndog\n", "header or a class"),
        ("yaml", "cat\ndog\n", "not a YAML list"),
        ("yaml", "- name: a\n  sufix: b\n", "unknown key 'sufix'"),
        ("yaml", "name: a\nsuffix: b\n", "not a YAML list"),
        ("yaml", "- [a, b]\n", "list inside"),
        ("yaml", "- name: a\n  query: [[b]]\n", "must be text"),
        ("xlsx", "PK", "CSV"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(ending, text, said):
    with pytest.raises(C2CError, match=said):
        read(ending, text)


def test_another_encoding_is_refused_not_guessed():
    with pytest.raises(C2CError, match="UTF-8"):
        read("txt", "crème\n", "cp1252")


def test_limits():
    names = "".join(f"class {number}\n" for number in range(MAX_CLASSES))
    assert len(read("txt", names)) == MAX_CLASSES >= 10_000
    with pytest.raises(C2CError, match="more than 25,000 classes"):
        read("txt", names + "one more")
    with pytest.raises(C2CError, match="200,000 lines"):
        read("csv", "a\n" * 200_001)
    with pytest.raises(C2CError, match="4 MB"):
        read("txt", "a\n" * 2_000_001)
    with pytest.raises(C2CError, match="over 100 searches"):
        check_classes(ClassSpec("a", (str(number),)) for number in range(101))


@given(
    st.lists(st.text("aé猫/\\\"',;|#=. ", min_size=1, max_size=8).filter(str.strip), min_size=1),
    st.sampled_from(",;\t"),
)
def test_any_names_survive_a_spreadsheet(names, delimiter):
    with Path("classes.csv").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([("name", "suffix"), *((name, "") for name in names)])
    specs = check_classes(map(ClassSpec, names))
    assert read_classes("classes.csv") == specs == check_classes(specs)
