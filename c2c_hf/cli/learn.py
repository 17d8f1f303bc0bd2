"""`c2c learn`, whose options come from `LearnOptions`, and `c2c demo`."""

import inspect
from pathlib import Path
from typing import Annotated, Any

import typer

from c2c_hf.cli import console
from c2c_hf.cli.console import DEFAULT_PROJECT, JsonOption, ProjectOption
from c2c_hf.config import LearnOptions
from c2c_hf.core.classlist import ClassSpec
from c2c_hf.core.messages import C2CError, counted
from c2c_hf.core.options import Option

_OTHER_SPELLINGS = {"licence": ["--license"]}


def learn(
    names: Annotated[list[str] | None, typer.Argument(help="Class names. Quote one that has spaces.")] = None,
    query: Annotated[
        list[str] | None, typer.Option(metavar="NAME=WORDS", help="Search for a class by other words. Repeatable.")
    ] = None,
    project: ProjectOption = DEFAULT_PROJECT,
    json: JsonOption = False,
    **options: Any,
) -> None:
    """Search, download, clean and train. Run it again to add classes."""
    for name in names or ():
        if name.lower().endswith((".txt", ".csv", ".tsv", ".yaml", ".yml")) and Path(name).is_file():
            raise C2CError(f"{name} is a file; to learn the names in it, write --classes {name}.")
    specs = [ClassSpec(name) for name in names or ()]
    for text in query or ():
        name, _, words = text.rpartition("=")
        if not (name.strip() and words.strip()):
            raise C2CError(f'Cannot read --query {text}; write NAME=WORDS, such as "bombay=black bombay cat".')
        specs.append(ClassSpec(name, queries=(words,)))
    options["tune"] = options["tune"] and console.key_values(options["tune"], "--tune")
    with console.opened(project) as opened:
        if (known := opened.classes) or specs or options["classes"] or options["labelled"]:
            console.note(f"Adding to {opened.path}, which has {counted(len(known), 'class')}.")
        report = opened.learn(specs, **options)
    console.say_report(report, json)


def _annotation(option: Option[Any, Any]) -> Any:
    flags = [f"--{option.name.replace('_', '-')}", *_OTHER_SPELLINGS.get(option.name, ())]
    return Annotated[option.typed | None, typer.Option(*flags, metavar=option.metavar or None, help=option.help)]


def _with_options(signature: inspect.Signature) -> inspect.Signature:
    """Typer reads a command's options from its signature."""
    names, query, project, json, _ = signature.parameters.values()
    options = [
        inspect.Parameter(name, names.kind, default=None, annotation=_annotation(option))
        for name, option in LearnOptions.options().items()
    ]
    return signature.replace(parameters=[names, query, *options, project, json])


vars(learn)["__signature__"] = _with_options(inspect.signature(learn))


def demo(
    backbone: Annotated[list[str] | None, typer.Option(metavar="ID", help="As for learn.")] = None,
    project: Annotated[Path, typer.Option(metavar="DIR", help="A new folder, or an earlier demo's.")] = Path(
        "c2c-demo"
    ),
    json: JsonOption = False,
) -> None:
    """Do the whole job on drawn pictures, with no search engine."""
    from dataclasses import asdict

    from c2c_hf.demo import run_demo

    with console.progress_bars() as progress:
        result = run_demo(project, backbone, progress, console.note)
    if json:
        return console.say_json(
            asdict(result.report) | result.evaluation | {"warnings": result.report.warnings, "drawn": True}
        )
    console.say_report(result.report, as_json=False)
    console.say(
        f"\nAccuracy on {result.evaluation['pictures']} new drawn pictures: {result.evaluation['accuracy']:.1%}"
    )
    console.say(f"Next: c2c predict {result.test / 'fish'} --project {project}, or c2c app --project {project}")
