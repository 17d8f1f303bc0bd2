"""What every command shares: its common options, progress bars and the two output streams."""

import json
import re
import shlex
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from c2c_hf.core.messages import C2CError, Progress, listed

if TYPE_CHECKING:
    from c2c_hf.project import Project
    from c2c_hf.report.estimate import NextStep
    from c2c_hf.report.records import Report

DEFAULT_PROJECT = Path("c2c-project")
ProjectOption = Annotated[Path, typer.Option("--project", metavar="DIR", help="The project folder.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON document on standard output.")]
ModelOption = Annotated[
    str | None, typer.Option("--model", metavar="ID", help="A model folder or Hub id, in place of a project.")
]
NoneOfTheseOption = Annotated[
    bool, typer.Option("--none-of-these", help='Answer "none of these" for a picture unlike every class.')
]
StrictnessOption = Annotated[
    float | None,
    typer.Option("--strictness", metavar="N", help="How readily, from 0 (never) to 5. --none-of-these is 3."),
]
PrivateHostsOption = Annotated[
    bool, typer.Option("--allow-private-hosts", help="Let links point at loopback or private addresses.")
]

_LOG_SECONDS = 10


def say(text: str) -> None:
    """A result, on standard output."""
    print(_printable(text))


def note(text: str) -> None:
    """Anything else, on standard error."""
    print(_printable(text), file=sys.stderr, flush=True)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        note(f"warning: {warning}")


def say_json(value: Any) -> None:
    print(json.dumps(value, indent=1))


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Numbers are set right and text left. Cells are never read as markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    cells = [[str(cell) for cell in row] for row in rows]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, title in enumerate(header):
        numeric = all(re.fullmatch(r"[\d.,%]*", row[index]) for row in cells)
        numeric = numeric or any("% ± " in row[index] for row in cells)
        table.add_column(Text(title), justify="right" if numeric else "left", overflow="fold")
    for row in cells:
        table.add_row(*(Text(_printable(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)


def say_report(report: "Report", as_json: bool) -> None:
    """Raises if part of the job was not done."""
    warn(warning for warning in report.warnings if warning not in report.failures)
    if as_json:
        say_json(asdict(report))
    elif report.classes:
        say_table(*report.table())
        _say_steering(report)
        _say_estimate(report)
    if report.classes and not as_json and Path(report.model).exists():  # A project's first class has no model yet.
        say(f"\nContact sheet: {report.contact_sheet}\nModel: {report.model}")
        if report.next_step:
            say(f"\nNext: {_advice(report.next_step, report)}")
    if report.failures:
        raise C2CError(" ".join(report.failures))


def _say_steering(report: "Report") -> None:
    """The kind of thing, and what each query gave where a class had several."""
    if report.taken_for:
        say(f"\n{report.taken_for}")
    rows = [
        (name, query, gave["found"], gave["downloaded"], gave["kept"])
        for name, each in report.classes.items()
        if len(each["by_query"]) > 1
        for query, gave in each["by_query"].items()
    ]
    if rows:
        say("")
        say_table(["class", "query", "found", "downloaded", "kept"], rows)


def _say_estimate(report: "Report") -> None:
    from c2c_hf.report.estimate import sentences

    say("\n".join(["", *sentences(report.estimate, report.why_no_estimate)]))
    pairs = [f"{' / '.join(pair['classes'])} ({pair['share']:.0%})" for pair in report.confused]
    if pairs or report.estimate:
        say(f"Most easily confused: {', '.join(pairs) or 'none'}")


def _advice(step: "NextStep", report: "Report") -> str:
    from c2c_hf.project.results import more_wanted

    def command(*words: str) -> str:
        project = Path(report.model).parent
        is_default = project.resolve() == DEFAULT_PROJECT.resolve()
        return "\n  " + shlex.join(["c2c", *words, *(() if is_default else ("--project", str(project)))])

    classes, names = step["classes"], listed(step["classes"])
    match step["action"]:
        case "query":
            again = command("learn", "--query", f"{classes[0]}=OTHER WORDS")
            return f"most results for {names} show something else. Search with other words:{again}"
        case "measure":
            return f"measure the model as it is now:{command('retrain', '--full')}"
        case "more pictures":
            counts = [report.classes[name] for name in classes or report.classes]
            whose = f", above all of {names}" if names else ""
            if not any(each["queries"] for each in counts):
                return f"add more of your own pictures{whose}, and learn again:{command('learn')}"
            more = max(map(more_wanted, counts))
            return f"get more pictures{whose}:{command('learn', '--per-class', str(more))}"
        case "zero-shot":
            return f"the names alone do better than these pictures. Use them:{command('learn', '--head', 'zero-shot')}"
        case "tell apart":
            pair = " and ".join(map(repr, classes))
            return f"look through {pair}, and move the pictures that are under the wrong name:{command('app')}"
        case "review":
            return f"many pictures seem to be under the wrong name. Look through them:{command('app')}"
        case "evaluate":
            return f"pictures from elsewhere may do worse, so test it on some of yours:{command('evaluate', 'FOLDER')}"


def key_values(texts: Iterable[str], option: str) -> dict[str, Any]:
    """KEY=VALUE, where the value is YAML."""
    from c2c_hf.readers.tables import parse_yaml

    values = {}
    for text in texts:
        key, equals, value = text.partition("=")
        try:
            if not equals:
                raise ValueError
            exponent = re.fullmatch(r"[\d.]+e-?\d+", value.strip(), re.IGNORECASE)  # YAML takes 1e-3 for text.
            values[key.strip().replace("-", "_")] = float(value) if exponent else parse_yaml(value, f"{option} {key}")
        except ValueError:
            raise C2CError(f"Cannot read {option} {text}; write KEY=VALUE, such as epochs=20.") from None
    return values


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """For a long job, which Ctrl-C may end."""
    try:
        with _shown_progress() as progress:
            yield progress
    except KeyboardInterrupt:
        note("Stopped. Run the same command again to carry on.")
        raise


@contextmanager
def _shown_progress() -> Iterator[Progress]:
    """A bar for each stage on a terminal; elsewhere, a line now and then."""
    lock = threading.Lock()
    if not sys.stderr.isatty():
        printed: dict[tuple[str, bool], float] = {}

        def log(stage: str, done: int, total: int, /) -> None:
            with lock:
                if time.monotonic() - printed.get((stage, done == total), -_LOG_SECONDS) >= _LOG_SECONDS:
                    printed[stage, done == total] = time.monotonic()
                    note(f"{stage}: {done}/{total}")

        yield log
        return

    import rich.progress as bars
    from rich.console import Console

    columns = [bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.MofNCompleteColumn()]
    tasks: dict[str, bars.TaskID] = {}
    with bars.Progress(
        *columns, bars.TimeRemainingColumn(), console=Console(stderr=True), refresh_per_second=4
    ) as live:

        def draw(stage: str, done: int, total: int, /) -> None:
            with lock:
                if stage not in tasks:
                    tasks[stage] = live.add_task(stage)
                live.update(tasks[stage], completed=done, total=total)

        yield draw


@contextmanager
def opened(folder: Path) -> Iterator["Project"]:
    """The project, reporting to progress bars. Print results after the block."""
    from c2c_hf.project import Project

    with progress_bars() as progress:
        yield Project(folder, progress=progress)


def _printable(text: str) -> str:
    """The web's text must not steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", text)
