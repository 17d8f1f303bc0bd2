"""A made-up backbone that reads text, so that tests know what every picture shows and which names are known."""

import zlib
from dataclasses import replace

import numpy as np

from c2c_hf.core.examples import Examples, Features, TextEncoder
from c2c_hf.core.vectors import unit

WIDTH = 96
BREEDS = ["bengal", "birman", "bombay", "persian", "ragdoll", "sphynx"]
KNOWN = [*BREEDS, "car", "tree", "boat", "gin"]


def direction(word):
    return unit(np.random.default_rng(zlib.crc32(word.encode())).normal(size=WIDTH))


def meaning(thing):
    """`zx` and the like are cats whose names the text side has never seen."""
    is_cat = thing in BREEDS or thing.startswith("z")
    return direction("cat") + 0.5 * direction(thing) if is_cat else 1.1 * direction(thing)


def encode(prompts):
    def one(prompt):
        words = prompt.split()[4:]
        known = [word for word in words if word in KNOWN]
        said = meaning(known[0]) if known else direction("cat") * ("cat" in words)
        if known and known[0] in BREEDS:  # A breed's name stresses what sets it apart.
            said = 0.8 * direction("cat") + direction(known[0])
        return unit(
            3 * direction("text") + (1 if words else 1.7) * direction("photo") + said
        )  # The blank fits any photo.

    return np.array([one(prompt) for prompt in prompts])


TEXT = TextEncoder(encode, 60.0, -10.0)


def pictures(things, seed=0, noise=0.35, shift=0.0):
    """Features of one picture of each thing. Every "junk" shows something else."""
    generator = np.random.default_rng(seed)
    shown = [meaning(f"junk {seed} {row}" if thing == "junk" else thing) for row, thing in enumerate(things)]
    x = 0.7 * direction("photo") + np.array(shown) + noise * unit(generator.normal(size=(len(things), WIDTH))) + shift
    return Features((WIDTH**0.5 * unit(x)).astype(np.float32), TEXT)


def scrape(results, suffix="", text=True, **options):
    """From {name: the things that its search returned}. Also returns those things, a row each."""
    things = np.array([thing for found in results.values() for thing in found])
    labels = np.repeat(np.arange(len(results)), [len(found) for found in results.values()])
    features, nobody = pictures(things.tolist(), **options), np.zeros(len(labels), bool)
    features = features if text else replace(features, text=None)
    return Examples(list(results), [suffix] * len(results), labels, [features], nobody, nobody), things


def clean_results(names, each=30):
    return {name: [name] * each for name in names}


def recall(head, names, **options):
    """For each class, on new pictures."""
    logits = head.logits([pictures([name for name in names for _ in range(50)], seed=99, **options)])
    return (logits.argmax(axis=1).reshape(len(names), -1) == np.arange(len(names))[:, None]).mean(axis=1)
