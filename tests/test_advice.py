import ast
import re
from pathlib import Path

import pytest

import c2c_hf
from c2c_hf.core import advice

PACKAGE = Path(c2c_hf.__file__).parent
FLAG = re.compile(r"(?<![\w-])--[a-z]+(-[a-z]+)*\b|`c2c [a-z]")  # img2dataset's flags, with underscores, are its own.
# The app shows no message of these.
FOR_THE_COMMAND_LINE = (
    *("cli/", "demo/", "experiments/", "scripts/", "server/", "app/server.py", "config.py", "core/advice.py"),
    *("download/cluster.py", "project/rebuilding.py"),
    *(f"publish/{name}.py" for name in ("benchmark", "hub", "reading", "release", "results", "space")),
)
NAME = r"a \1 “b”"
ALL = [each for each in vars(advice).values() if isinstance(each, advice.Advice)]


def texts(path):
    """Every string but the docstrings."""
    nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    constants = (node for node in nodes if isinstance(node, ast.Constant) and node not in docstrings)
    return [node for node in constants if isinstance(node.value, str)]


def test_no_message_names_a_flag_or_a_command_itself():
    paths = {path.relative_to(PACKAGE).as_posix(): path for path in PACKAGE.rglob("*.py")}
    shared = {name: path for name, path in paths.items() if not name.startswith(FOR_THE_COMMAND_LINE)}
    found = [f"{name}:{text.lineno}" for name in shared for text in texts(paths[name]) if FLAG.search(text.value)]
    assert found == [], "Take the words from core/advice.py."


@pytest.mark.parametrize("hosted", [False, True])
def test_the_page_has_its_own_words_for_all_advice(hosted):
    for each in ALL:
        words = (each.visitor if hosted and each.visitor else each.page).format(name=NAME, words="x y")
        assert not FLAG.search(words)
        assert advice.for_page(f"Cause; {each.about(NAME, 'x y')}.", hosted=hosted) == f"Cause; {words}."
