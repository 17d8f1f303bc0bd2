"""Time and memory of the feature cache, on made-up rows. Linux only, as it reads memory from /proc.

python benchmarks/feature_cache.py [--rows 1000000] [--width 768]

Each line is measured in a new process. Memory is the peak of what is not mapped from a file. Needs 8 bytes of disk
for each number: 6 GB at the defaults.
"""

import argparse
import multiprocessing
import re
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from c2c_hf.embed import forget
from c2c_hf.embed.cache import VectorCache

SCATTERED, SMALL_SHARDS = 20_000, 2_000


def name(row: int) -> str:
    return f"{row:064x}"


def fill(folder: Path, rows: range, width: int, shard_rows: int) -> None:
    cache = VectorCache(folder)
    for start in rows[::shard_rows]:
        numbers = range(start, min(start + shard_rows, rows.stop))
        cache.add(list(map(name, numbers)), np.float32(numbers)[:, None].repeat(width, axis=1) + 1)
        cache.flush()


def read(folder: Path, rows: int, count: int, width: int) -> None:
    chosen = np.random.default_rng(0).permutation(rows)[:count]
    found = VectorCache(folder).read((name(int(row)) for row in chosen), width)
    assert np.array_equal(found[:, 0], chosen + 1)


def measure(title: str, work, *arguments) -> None:
    peak, done = [0], threading.Event()

    def watch() -> None:
        while not done.wait(0.02):
            peak[0] = max(peak[0], int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]))

    threading.Thread(target=watch, daemon=True).start()
    wall, cpu = time.perf_counter(), time.process_time()
    work(*arguments)
    done.set()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"| {title} | {wall:.2f} s | {cpu:.2f} s | {peak[0] / 1024:.0f} MB |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--width", type=int, default=768)
    options = parser.parse_args()
    rows, width = options.rows, options.width
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as cache, ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        folder = Path(cache, "key")
        scattered = (read, folder, rows, SCATTERED, width)
        print("| What | Time | CPU time | Memory |\n|---|---|---|---|", flush=True)
        for step in [
            (f"Write {rows:,} rows", fill, folder, range(rows), width, 16_384),
            (f"Open, and read {SCATTERED:,} scattered rows", *scattered),
            ("Open, and read every row", read, folder, rows, rows, width),
            (f"Write {SMALL_SHARDS:,} small shards", fill, folder, range(rows, rows + 10 * SMALL_SHARDS), width, 10),
            (f"Read {SCATTERED:,} rows, merging those shards", *scattered),
            (f"Read {SCATTERED:,} rows again", *scattered),
            ("Forget 3 pictures", forget, Path(cache), [name(row) for row in (0, rows // 2, rows - 1)]),
        ]:
            pool.submit(measure, *step).result()


if __name__ == "__main__":
    main()
