"""The gain from labelling the pictures of an inbox that the model is least sure of, against as many at random.

    python benchmarks/least_sure.py DATA --cache FEATURES [--seeds 20] [--count 60]

DATA is as for accuracy.py. For each seed, half of cattle/test is the inbox and the other half is tested on. The chosen
pictures join cattle/web as the user's own, with their true labels and the features that `predict` computed for them.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import accuracy
import numpy as np
from accuracy import header, line

from c2c_hf.clean.auto import clean_auto
from c2c_hf.config import QUALITIES
from c2c_hf.core.examples import Examples
from c2c_hf.core.vectors import softmax
from c2c_hf.fit import Tuning, fit


def stacked(first, second):
    def view(name, rows):
        late = rows >= len(first.vectors)
        vectors = np.zeros((len(rows), first.vectors.shape[1]), np.float32)
        vectors[~late] = first.view(name, rows[~late]).vectors
        vectors[late] = second.view(name, rows[late] - len(first.vectors)).vectors
        return replace(first, vectors=vectors)

    return replace(first, vectors=np.vstack([first.vectors, second.vectors]), view=view)


def main():
    case = replace(accuracy.cattle(), backbones=QUALITIES["normal"])
    web, test, truth = case.examples(), case.features(case.test_pictures), case.test_labels
    labels, size = np.concatenate([web.labels, truth]), len(web.labels)
    own, features = np.arange(len(labels)) >= size, list(map(stacked, web.features, test))
    pool = Examples(web.names, web.suffixes, labels, features, own, own, case.pictures + case.test_pictures)
    pool = replace(pool, copy_groups=clean_auto(pool, Tuning()).copy_of)  # Found once, and not in every fit.

    def hits(labelled):
        fitted = fit(pool.take(np.concatenate([np.arange(size), size + labelled])), Tuning(), novelty=False)
        return fitted.logits(test).argmax(axis=1) == truth

    before = fit(pool.take(np.arange(size)), Tuning())
    scores, unrelated = softmax(before.logits(test)), before.novelty.is_unknown(test)
    right, figures = scores.argmax(axis=1) == truth, []
    header("Seed", "Before", "At random", "Least sure", "Wrong among the random", "Wrong among the least sure")
    for seed in range(options.seeds):
        inbox, tested = np.array_split(np.random.default_rng(seed).permutation(len(truth)), 2)
        in_order = inbox[np.lexsort((scores[inbox].max(axis=1), unrelated[inbox]))]  # As in the folder `_unsure`.
        chosen = inbox[: options.count], in_order[: options.count]
        after = (hits(rows)[tested].mean() for rows in chosen)
        figures.append([right[tested].mean(), *after, *(1 - right[rows].mean() for rows in chosen)])
        line(seed, *figures[-1])
    line("Mean", *np.mean(figures, axis=0))
    leads = np.array([100 * (least_sure - random) for _, random, least_sure, *_ in figures])
    error = leads.std(ddof=1) / len(leads) ** 0.5
    print(f"\nLeast sure leads by {leads.mean():.2f} ± {error:.2f} points, and in {(leads > 0).sum()} of the seeds.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", type=Path, required=True, help="a folder for features")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--count", type=int, default=60, help="how many pictures are labelled")
    options = accuracy.options = parser.parse_args()
    main()
