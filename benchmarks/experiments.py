"""Runs the recipes in benchmarks/recipes and prints their tables, then times the Split-CIFAR-100 sweep.

    python benchmarks/experiments.py DATA --out results [--cache DIR] [--only NAME ...]

DATA holds cats/{web,test}, sea/web, junk, flowers102/{train,test}, pacs/{train,test}/DOMAIN and cifar100/*.parquet.
"""

import argparse
import contextlib
import csv
import os
import subprocess
import sys
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

from c2c_hf.cli import console
from c2c_hf.experiments.recipe import load_recipe
from c2c_hf.experiments.report import main_table
from c2c_hf.experiments.runner import run_recipe
from c2c_hf.readers.labelled import read_labelled

RECIPES = Path(__file__).resolve().with_name("recipes")
TIMED = "cifar100-sweep"


def dated_table(folder, table):
    """Gives each picture a day from 2019 to 2022, drawn from its hash."""
    read = read_labelled(folder)
    with table.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["url", "label", "date"])
        for picture, name in zip(read.pictures, read.names, strict=True):
            day = date(2019, 1, 1) + timedelta(int(picture.hash, 16) % 1461)
            writer.writerow([os.path.relpath(picture.source, table.parent), name, day])
    return str(table)


def time_sweep(cache):
    """In a new process and a new folder: imports are counted, and no run is resumed."""
    with tempfile.TemporaryDirectory() as out:
        command = ["run", str(RECIPES / f"{TIMED}.yaml"), "--out", out, "--cache", str(cache)]
        started = time.perf_counter()
        c2c = [sys.executable, "-c", "from c2c_hf.cli import main; main()"]
        process = subprocess.Popen([*c2c, *command], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
    if status:
        sys.exit("The timed sweep failed.")
    gigabytes = usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    print(f"{TIMED}, features cached: {seconds:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} CPU-s, {gigabytes:.2f} GB")


def main():
    names = sorted(path.stem for path in RECIPES.glob("*.yaml"))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    arguments = parser.parse_args()
    out = arguments.out.resolve()
    cache = (arguments.cache or out / ".cache").resolve()
    out.mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(arguments.data):
        for name in arguments.only:
            overrides = {}
            if name == "cats-time-incremental":
                web, test = (dated_table(f"cats/{part}", out / f"dated-{part}.csv") for part in ("web", "test"))
                overrides = {"engine": f"table:{web}", "test": test}
            with console.progress_bars() as progress:
                recipe = load_recipe(RECIPES / f"{name}.yaml", overrides)
                results = run_recipe(recipe, out / name, cache=cache, progress=progress)
            print(f"\n{name}: {results['description']}")
            console.say_table(*main_table(results))
        if TIMED in arguments.only:
            time_sweep(cache)


if __name__ == "__main__":
    main()
