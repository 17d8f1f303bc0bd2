"""Time and memory of searching a list of captions with `table:`, beside a plain Python loop.

    python benchmarks/captions.py /tmp/captions --rows 10000000 --format parquet

The list is made up, and is written once: captions of 3 to 20 words with Zipf frequencies, one in ten with a word that
is not ASCII. Half of them hold a class name, and the commonest name is in about one caption of fourteen.
"""

import argparse
import heapq
import re
import resource
import subprocess
import sys
import time
from collections import defaultdict
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

SUFFIX = "animal"
SHARD = 500_000


def made_up_words(count, random):
    syllables = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
    words = ("".join(random.choice(syllables, random.integers(2, 5))) for _ in range(3 * count))
    return list(dict.fromkeys(words))[:count]


def class_names(count):
    """One name in three has two words. No ordinary word has an x."""
    words = made_up_words(2 * count, np.random.default_rng(0))
    return [f"{words[i]}x" if i % 3 else f"{words[i]}x {words[count + i]}" for i in range(count)]


def zipf(random, choices, size):
    weights = 1 / np.arange(1, choices + 1)
    return random.choice(choices, size, p=weights / weights.sum())


def write_list(folder, rows, names, form):
    random = np.random.default_rng(1)
    words = made_up_words(50_000, random)
    words = [word.title() if i % 4 == 0 else f"{word}," if i % 9 == 0 else word for i, word in enumerate(words)]
    foreign = ["café", "Größe", "кошка", "写真素材", "\u2013", "©"]
    vocabulary = pa.array([*names, *foreign, SUFFIX, *words])
    first_word = len(names) + len(foreign)
    folder.mkdir(parents=True)
    for start in range(0, rows, SHARD):
        size = min(SHARD, rows - start)
        ends = np.r_[0, np.cumsum(random.integers(3, 21, size))]
        tokens = first_word + zipf(random, len(words) + 1, ends[-1])
        named, other = ends[:-1][random.random(size) < 0.5], ends[:-1][random.random(size) < 0.1]
        tokens[named + 1] = zipf(random, len(names), len(named))
        tokens[other] = len(names) + random.integers(len(foreign), size=len(other))
        captions = pc.binary_join(pa.ListArray.from_arrays(ends, vocabulary.take(tokens)), " ")
        links = [f"https://pictures.example/uploads/{random.bytes(16).hex()}/{start + i}.jpg" for i in range(size)]
        table = pa.table({"URL": links, "TEXT": captions, "similarity": random.uniform(0.28, 0.45, size)})
        write = pq.write_table if form == "parquet" else pyarrow.csv.write_csv
        write(table, folder / f"part-{start // SHARD:05}.{form}")


def ours(folder, names, hits):
    from c2c_hf.core.classlist import ClassSpec
    from c2c_hf.search import Searcher, queries_for

    queries = [queries_for(ClassSpec(name, (SUFFIX,))) for name in names]
    with Searcher([f"table:{folder}"], None) as searcher:
        searcher.check(query for each in queries for query in each)
        return sum(len(list(islice(searcher.hits(each), hits))) for each in queries)


def plain(folder, names, hits):
    """Looks up each word and pair of words, and keeps the shortest captions. It knows no accents and no suffix."""
    import pyarrow.dataset

    wanted, best = set(names), defaultdict(list)
    for path in sorted(folder.iterdir()):
        for batch in pyarrow.dataset.dataset(path, format=path.suffix[1:]).to_batches(columns=["URL", "TEXT"]):
            for link, caption in zip(*batch.to_pydict().values(), strict=True):
                words = re.findall(r"\w+", caption.lower())
                for name in wanted.intersection([*words, *map(" ".join, zip(words, words[1:]))]):  # noqa: B905, RUF007
                    keep = heapq.heappush if len(best[name]) < hits else heapq.heappushpop
                    keep(best[name], (-len(caption), link))
    return sum(map(len, best.values()))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="keeps the made-up lists")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--classes", type=int, default=1000)
    parser.add_argument("--hits", type=int, default=500, help="taken for each class")
    parser.add_argument("--format", choices=["parquet", "csv"], default="parquet")
    parser.add_argument("--only", choices=["write", "ours", "plain"])
    options = parser.parse_args()
    folder = options.folder / f"{options.rows}-{options.classes}-{options.format}"
    names = class_names(options.classes)
    if not options.only:  # A process each, so that the peaks of memory are their own.
        for step in ("write", "ours", "plain"):
            subprocess.run([sys.executable, *sys.argv, "--only", step], check=True)
    elif options.only == "write":
        if not folder.exists():
            write_list(folder, options.rows, names, options.format)
    else:
        started = time.perf_counter()
        found = {"ours": ours, "plain": plain}[options.only](folder, names, options.hits)
        seconds, used = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF)
        cpu, megabytes = used.ru_utime + used.ru_stime, used.ru_maxrss / 1000  # Linux counts in kB.
        print(f"{options.only}: {found:,} hits in {seconds:.1f} s ({cpu:.1f} s of CPU), at most {megabytes:.0f} MB")


if __name__ == "__main__":
    main()
