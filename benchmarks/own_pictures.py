"""Yes/no models, catch-all classes, and own pictures that define a class. Each row is a whole `learn`.

    python benchmarks/own_pictures.py DATA --cache FEATURES [--only yes-no catch-all own] [--names sphynx bengal]

DATA is as for accuracy.py. Nothing is learned from cats/test, nor from the pictures of junk that are tested on.
"""

import argparse
import random
import shutil
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from accuracy import header, line
from steering import engine

from c2c_hf import Project
from c2c_hf.config import QUALITIES
from c2c_hf.core.classlist import class_key
from c2c_hf.core.pictures import Picture, picture_files
from c2c_hf.embed import Backbone

BREEDS = ["bengal", "persian", "sphynx"]
backbone = cache(Backbone.open)


def files(folder):
    return picture_files(options.data / folder)


def shuffled(found, seed):
    return random.Random(seed).sample(found, len(found))


def of_breed(folder, *names):
    return [file for file in files(folder) if class_key(file.parent.name) in names]


def learned(names, **settings):
    """The report, and a function from files to the labels that the whole model and the stock pipeline's head give."""
    with tempfile.TemporaryDirectory() as folder:
        project = Project(folder)
        with project.folder.writing():
            project.folder.features.symlink_to(options.cache.resolve())
        report = project.learn(names, allow_private_hosts=True, quality=options.quality, **settings)
        model = project.model
        whole, first = model.head, (model.as_in_stock_pipeline() or model).head

    def answers(paths, stock=False):
        pictures, used = list(map(Picture.of, paths)), QUALITIES[options.quality][: 1 if stock else None]
        features = [backbone(name).features(pictures, exact=True, cache=options.cache) for name in used]
        return np.array(model.labels)[(first if stock else whole).logits(features).argmax(axis=1)]

    return report, answers


def yes_no_table():
    """The engine answers any other query about cats with all breeds mixed, and the rest with cattle and sea animals."""
    header("Name", "Engine", "Found", "Other cats taken", "Junk taken", "All the rest taken", "Stock: found", "taken")
    unrelated, test = files("cattle/web") + files("sea/web"), files("cats/test") + files("junk")
    kinds = np.array([class_key(file.parent.name) for file in test])
    for name in options.names:

        def results(query, name=name):
            if query.startswith(name):
                return of_breed("cats/web", name)
            return shuffled(files("cats/web") if "cat" in query.split() else unrelated, query)

        right, junk = kinds == name, kinds == "junk"
        with engine(results) as spec:
            for title, settings in {
                "search": {"engine": spec, "suffix": "cat"},
                "search, no suffix": {"engine": spec},
                "folder of breeds": {"engine": f"folder:{options.data / 'cats/web'}", "suffix": "cat"},
            }.items():
                if name == options.names[0] or title == "search":
                    answers = learned(name, **settings)[1]
                    yes, stock = answers(test) == name, answers(test, stock=True) == name
                    shares = (yes[rows].mean() for rows in (right, ~right & ~junk, junk, ~right))
                    line(name, title, *shares, stock[right].mean(), stock[~right].mean())


def catch_all_table():
    """Three breeds, and a class of 40 junk pictures and 8 cats of other breeds."""
    header("The fourth class", "Kept of 48", "Breeds right", "Junk right", "Other breeds right")
    junk, test = shuffled(files("junk"), 0), files("cats/test")
    others = [file for file in files("cats/web") if class_key(file.parent.name) not in (*BREEDS, "bombay")]
    web = {name: of_breed("cats/web", name)[:40] for name in BREEDS} | {"other": junk[:40] + shuffled(others, 0)[:8]}
    truth = np.array([name if (name := class_key(file.parent.name)) in BREEDS else "other" for file in test])
    cases = {
        "catch-all": {},
        "ordinary": {"catch_all": ""},
        "ordinary, no cleaning": {"catch_all": "", "clean": "none"},
    }
    with engine(lambda query: web.get(query.split()[0], [])) as spec:
        for title, settings in cases.items():
            report, answers = learned(list(web), engine=spec, suffix="cat", per_class=48, **settings)
            hits, on_junk = answers(test) == truth, (answers(junk[40:]) == "other").mean()
            kept = report.classes["other"]["kept"]
            line(title, kept, hits[truth != "other"].mean(), on_junk, hits[truth == "other"].mean())


def own_table():
    """A third class has five own pictures, and a part number for its name."""
    header("Own pictures", "The search finds", "Web pictures kept of 25")
    junk, ragdolls = shuffled(files("junk"), 0), of_breed("cats/web", "ragdoll")
    cases = [
        ("ragdolls", ragdolls[:5], "junk", junk),
        ("ragdolls", ragdolls[:5], "gin and Mumbai", of_breed("cats/web", "bombay")),
        ("ragdolls", ragdolls[:5], "ragdolls", ragdolls[5:]),
        ("cattle", files("cattle/web")[:5], "junk", junk),
    ]
    for title, own, finds, found in cases:
        web = {name: of_breed("cats/web", name) for name in BREEDS[:2]} | {"SKU-A17": found[:25]}
        with (
            tempfile.TemporaryDirectory() as folder,
            engine(lambda query, web=web: web.get(query.split()[0], [])) as spec,
        ):
            Path(folder, "SKU-A17").mkdir()
            for file in own:
                shutil.copy(file, Path(folder, "SKU-A17"))
            report, _ = learned(list(web), engine=spec, per_class=25, labelled=folder)
        line(title, finds, report.classes["SKU-A17"]["kept"] - len(own))


TABLES = {"yes-no": yes_no_table, "catch-all": catch_all_table, "own": own_table}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", type=Path, required=True, help="a folder for features")
    parser.add_argument("--only", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--names", nargs="+", default=["sphynx", "bengal", "ragdoll"], help="of the yes/no models")
    parser.add_argument("--quality", choices=QUALITIES, default="normal")
    options = parser.parse_args()
    for table in options.only:
        TABLES[table]()
