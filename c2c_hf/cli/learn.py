"""`c2c learn` and `c2c demo`."""

from pathlib import Path
from typing import Annotated

import typer

from c2c_hf.cli import console
from c2c_hf.cli.console import DEFAULT_PROJECT, JsonOption, PrivateHostsOption, ProjectOption
from c2c_hf.core.messages import C2CError, counted

BackboneOption = Annotated[
    list[str] | None, typer.Option(metavar="ID", help="A Hub id or folder; repeat to combine. Default: SigLIP 2 base.")
]


def learn(
    names: Annotated[list[str] | None, typer.Argument(help="Class names. Quote one that has spaces.")] = None,
    classes: Annotated[Path | None, typer.Option(metavar="FILE", help="Names from a text, CSV or YAML file.")] = None,
    suffix: Annotated[
        list[str] | None, typer.Option(metavar="WORDS", help="Added to each query: what kind of thing. Repeatable.")
    ] = None,
    query: Annotated[
        list[str] | None, typer.Option(metavar="NAME=WORDS", help="Search for a class by other words. Repeatable.")
    ] = None,
    engine: Annotated[
        list[str] | None,
        typer.Option(metavar="SPEC", help="A name, searxng:URL, folder:PATH or table:PATH. Repeatable."),
    ] = None,
    per_class: Annotated[int | None, typer.Option(metavar="N", help="Usable pictures a class. Default: 100.")] = None,
    top_k: Annotated[int | None, typer.Option(metavar="N", help="Only each engine's first N hits.")] = None,
    since: Annotated[str | None, typer.Option(metavar="DATE", help="Pictures from this year, month or day on.")] = None,
    until: Annotated[str | None, typer.Option(metavar="DATE", help="Pictures up to this year, month or day.")] = None,
    licence: Annotated[
        str | None, typer.Option("--licence", "--license", metavar="LIST", help="open, commercial, cc, or cc0,by,...")
    ] = None,
    backbone: BackboneOption = None,
    head: Annotated[
        str | None, typer.Option(metavar="NAME", help="gda (default), linear, mlp, ncm, knn, finetune or zero-shot.")
    ] = None,
    clean: Annotated[
        str | None, typer.Option(metavar="NAME", help="auto (default), c2c, update-drop, none, or a comparison.")
    ] = None,
    clean_backbone: Annotated[str | None, typer.Option(metavar="ID", help="A backbone for --clean c2c alone.")] = None,
    labelled: Annotated[
        str | None, typer.Option(metavar="FOLDER", help="Your own pictures, in class folders. Never published.")
    ] = None,
    tune: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="A training setting, such as epochs=20. Repeatable.")
    ] = None,
    ray: Annotated[bool, typer.Option("--ray", help="Download on the running Ray cluster.")] = False,
    allow_private_hosts: PrivateHostsOption = False,
    project: ProjectOption = DEFAULT_PROJECT,
    json: JsonOption = False,
) -> None:
    """Search, download, clean and train. Run it again to add classes."""
    from c2c_hf.core.classlist import ClassSpec

    for name in names or ():
        if name.lower().endswith((".txt", ".csv", ".tsv", ".yaml", ".yml")) and Path(name).is_file():
            raise C2CError(f"{name} is a file; to learn the names in it, write --classes {name}.")
    specs = [ClassSpec(name) for name in names or ()]
    for text in query or ():
        name, _, words = text.rpartition("=")
        if not (name.strip() and words.strip()):
            raise C2CError(f'Cannot read --query {text}; write NAME=WORDS, such as "bombay=black bombay cat".')
        specs.append(ClassSpec(name, queries=(words,)))
    with console.opened(project) as opened:
        if specs or classes or opened.classes:
            console.note(f"Adding to {opened.path}, which has {counted(len(opened.classes), 'class')}.")
        report = opened.learn(
            specs,
            classes=classes,
            suffix=suffix,
            engine=engine,
            per_class=per_class,
            top_k=top_k,
            licence=licence,
            since=since,
            until=until,
            backbone=backbone,
            clean_backbone=clean_backbone,
            head=head,
            clean=clean,
            labelled=labelled,
            tune=console.key_values(tune, "--tune") if tune else None,
            allow_private_hosts=allow_private_hosts,
            ray=ray,
        )
    console.say_report(report, json)


def demo(
    backbone: BackboneOption = None,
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
