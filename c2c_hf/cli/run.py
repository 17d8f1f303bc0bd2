"""`c2c run`: experiments from recipes."""

from pathlib import Path
from typing import Annotated, Any

import typer

from c2c_hf.cli import console
from c2c_hf.core.messages import C2CError


def run(
    recipe: Annotated[
        str | None, typer.Argument(help="A YAML file or a shipped recipe. With none, lists those.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="For the results. Default: results/RECIPE.")] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a key; the value is YAML.")
    ] = None,
    test: Annotated[str | None, typer.Option(metavar="PATH", help="Override the test set.")] = None,
    curated: Annotated[str | None, typer.Option(metavar="PATH", help="Override the curated training set.")] = None,
    engine: Annotated[list[str] | None, typer.Option(metavar="SPEC", help="Override the engines.")] = None,
    backbone: Annotated[list[str] | None, typer.Option(metavar="ID", help="Override the backbone.")] = None,
    cache: Annotated[
        Path | None, typer.Option(metavar="DIR", help="For searches, pictures and features. Default: OUT/.cache.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the runs and stop.")] = False,
    push: Annotated[str | None, typer.Option(metavar="REPO", help="Publish the results on the Hub.")] = None,
    public: Annotated[bool, typer.Option("--public", help="With --push: make the repository public.")] = False,
    allow_private_hosts: console.PrivateHostsOption = False,
    as_json: console.JsonOption = False,
) -> None:
    """Run an experiment. The same command resumes an interrupted one."""
    from c2c_hf.experiments.recipe import load_recipe, shipped_recipes

    if recipe is None:
        return _say(shipped_recipes(), as_json)
    paths = {"test": test, "curated": curated, "engine": engine, "backbone": backbone}
    given = {key: value for key, value in (paths | {"allow_private_hosts": allow_private_hosts}).items() if value}
    loaded = load_recipe(recipe, console.key_values(settings or (), "--set") | given)
    if dry_run:
        console.warn(loaded.warnings)
        return _say_runs([run.shown for run in loaded.runs], as_json)

    from c2c_hf import publish
    from c2c_hf.experiments.report import main_table, main_warnings
    from c2c_hf.experiments.runner import run_recipe

    if push:
        publish.check_push(push)
    out = out or Path("results", loaded.name)
    with console.progress_bars() as progress:
        results = run_recipe(loaded, out, cache=cache, progress=progress)
    console.warn(main_warnings(results))
    if as_json:
        console.say_json(results)
    else:
        console.say_table(*main_table(results))
    console.note(f"Results are in {out}; {results['resumed_runs']} of {len(results['runs'])} runs were done already.")
    if not results["complete"]:
        raise C2CError("The results are partial: an engine failed or a class has no pictures. See the warnings.")
    if push:
        console.note(f"Pushed to {publish.push_results(out, push, not public)}")


def _say(recipes: dict[str, str], as_json: bool) -> None:
    if as_json:
        console.say_json({"recipes": recipes})
    else:
        console.say_table(["recipe", "what it runs"], recipes.items())


def _say_runs(runs: list[dict[str, Any]], as_json: bool) -> None:
    from c2c_hf.experiments.report import shown

    if as_json:
        return console.say_json({"runs": runs})
    keys = dict.fromkeys(
        key for run in runs for key in run if key == "head" or any(r.get(key) != run[key] for r in runs)
    )
    console.say_table(list(keys), ([shown(run.get(key)) for key in keys] for run in runs))
