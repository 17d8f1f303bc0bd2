"""5,000 links, a fifth of them faulty, and three kills: every good picture must arrive, once, within 1.5 GB.

python benchmarks/faulty_links.py CLASS_FOLDERS --photos CACHE
"""

import argparse
import itertools
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from picture_server import make_photos, running

from c2c_hf.core.pictures import Picture
from c2c_hf.download import known_outcomes
from c2c_hf.download.worker import MAX_IN_FLIGHT

KILLS = 3
FAULTS = {
    "404": "dead",
    "429": "ok",
    "redirect": "ok",
    "html": "unreadable",
    "truncated": "unreadable",
    "endless": "unreadable",
    "drip": "passing",
    "huge-file": "unreadable",
    "huge-picture": "unreadable",
}
RUN = """
import resource, sys
from c2c_hf.download import Downloader, Link
with Downloader("out", allow_private_hosts=True) as downloader:
    for outcome in downloader.get(map(Link, open("links.txt").read().split())):
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(peak if sys.platform == "darwin" else peak * 1024, flush=True)
"""


def run(folder: Path, kill_after: int | None) -> int:
    """Returns the process's peak memory in bytes, which it prints with each outcome."""
    with subprocess.Popen([sys.executable, "-c", RUN], cwd=folder, stdout=subprocess.PIPE) as process:
        peak = max(map(int, itertools.islice(process.stdout, kill_after)))
        if kill_after:
            process.kill()
    if bool(process.returncode) != bool(kill_after):
        raise SystemExit(f"A run ended with status {process.returncode}.")
    return peak


def main(photos: Path, count: int, hosts: int) -> bool:
    faults = itertools.cycle(FAULTS)
    kinds = [next(faults) if n % 5 == 0 else "photo" for n in range(count)]
    random.Random(0).shuffle(kinds)
    with running(photos, hosts) as web, tempfile.TemporaryDirectory() as name:
        folder, links = Path(name), [web.link(n, kind) for n, kind in enumerate(kinds)]
        (folder / "links.txt").write_text("\n".join(links))
        began = time.perf_counter()
        peak = max(run(folder, stop) for stop in [*(count * (k + 1) // (KILLS + 1) for k in range(KILLS)), None])
        seconds = time.perf_counter() - began

        outcomes, requests = known_outcomes(folder / "out"), web.requests()
        good = {n: Picture.of(web.body(n)).hash for n, kind in enumerate(kinds) if FAULTS.get(kind, "ok") == "ok"}
        files = list((folder / "out").rglob("*.jpg"))
        readable = {file.stem for file in files if Picture(file.stem, file).open(32)}
    arrived = sum(outcomes[links[n]].picture == hash and hash in readable for n, hash in good.items())
    again = sum(requests[f"/photo/{n}.jpg"] - 1 for n in good if kinds[n] == "photo")
    wrong = sum(outcomes[link].status != FAULTS.get(kind, "ok") for link, kind in zip(links, kinds, strict=True))
    endings = Counter(
        (kind, outcomes[link].status, outcomes[link].reason) for link, kind in zip(links, kinds, strict=True)
    )
    for (kind, status, reason), links_so in sorted(endings.items()):
        print(f"{links_so:6} {kind:13} {status:11} {reason}")
    checks = {
        f"{arrived} of {len(good)} good pictures arrived": arrived == len(good),
        f"{len(files)} files are stored": len(files) == len(good),
        f"{wrong} links have the wrong status": wrong == 0,
        f"{again} photos were asked for again after {KILLS} kills": again <= KILLS * MAX_IN_FLIGHT,
        f"peak memory was {peak / 1e6:.0f} MB": peak < 1.5e9,
    }
    print(f"\n{count} links on {hosts} hosts in {seconds:.0f} s")
    for line, passed in checks.items():
        print("ok    " if passed else "FAILED", line)
    return all(checks.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of class folders")
    parser.add_argument("--photos", type=Path, required=True, help="where the enlarged photos are kept")
    parser.add_argument("--links", type=int, default=5000)
    parser.add_argument("--hosts", type=int, default=16)
    options = parser.parse_args()
    sys.exit(not main(make_photos(options.data, options.photos, per_class=20), options.links, options.hosts))
