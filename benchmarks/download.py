"""Download and resize to 256 px, beside img2dataset's `download()`: whole processes, imports included, in one run.

python benchmarks/download.py CLASS_FOLDERS --photos CACHE
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from picture_server import make_photos, running

OURS = """
import sys
from c2c_hf.download import Downloader, Link
with Downloader(sys.argv[2], allow_private_hosts=True) as downloader:
    for outcome in downloader.get(map(Link, open(sys.argv[1]).read().split())):
        pass
"""
PEER = """
import json, sys
from img2dataset import download
download(sys.argv[1], output_folder=sys.argv[2], **json.loads(sys.argv[3]))
"""
ENVIRONMENT = os.environ | {"NO_ALBUMENTATIONS_UPDATE": "1", "WANDB_MODE": "disabled", "no_proxy": "*"}


def peer_settings(links: int) -> dict[str, dict]:
    """Its defaults, and several tunings, of which the fastest counts as its best."""
    cores = os.cpu_count() or 1
    tuned = {
        "processes_count": cores,
        "thread_count": 32,
        "number_sample_per_shard": -(-links // (4 * cores)),
        "extract_exif": False,
        "compute_hash": None,
    }
    same_output = tuned | {"resize_mode": "keep_ratio", "number_sample_per_shard": -(-links // cores)}
    return {
        "img2dataset, defaults": {},
        "img2dataset, tuned": tuned,
        "img2dataset, tuned, keep_ratio": same_output,
        "img2dataset, tuned, keep_ratio, linear": same_output | {"downscale_interpolation": "linear"},
    }


def pictures_a_second(script: str, links: list[str], settings: dict) -> float:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "links.txt").write_text("\n".join(links))
        command = [sys.executable, "-c", script, "links.txt", "out", json.dumps(settings)]
        began = time.perf_counter()
        run = subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True)
        seconds = time.perf_counter() - began
        arrived = len(list(Path(folder).rglob("*.jpg")))
    if run.returncode or arrived != len(links):
        raise SystemExit(f"{arrived} of {len(links)} pictures arrived with {settings}:\n{run.stderr[-2000:]}")
    return arrived / seconds


def measure(photos: Path, count: int = 2000, hosts: int = 32, delay: float = 0.08) -> dict[str, float]:
    """Pictures a second, by downloader."""
    with running(photos, hosts, delay) as web:
        links = web.links(count)
        rates = {"c2c": pictures_a_second(OURS, links, {})}
        return rates | {name: pictures_a_second(PEER, links, how) for name, how in peer_settings(count).items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of class folders")
    parser.add_argument("--photos", type=Path, required=True, help="where the enlarged photos are kept")
    parser.add_argument("--links", type=int, default=2000)
    options = parser.parse_args()
    photos = make_photos(options.data, options.photos, per_class=20)
    sizes = [file.stat().st_size for file in photos.glob("*/*.jpg")]
    print(f"{options.links} links to {len(sizes)} photos of {sum(sizes) / len(sizes) / 1000:.0f} kB on average\n")
    rates = measure(photos, options.links)
    print("| Downloader | Pictures a second | c2c is faster by |\n|---|---|---|")
    for name, rate in rates.items():
        print(f"| {name} | {rate:.0f} | {rates['c2c'] / rate:.2f}x |")
