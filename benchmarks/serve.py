"""`c2c serve` under load, beside the stock pipeline behind the same server.

python benchmarks/serve.py MODEL PICTURES [--clients 16] [--seconds 60]

MODEL is a model folder, and PICTURES a folder of pictures. The clients share the machine with the server, so run it
on an idle one.
"""

import argparse
import io
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException
from itertools import cycle
from pathlib import Path

import psutil
from PIL import Image

from c2c_hf.core.pictures import picture_files
from c2c_hf.model import Score
from c2c_hf.server import Limits, address_of, build_app, listen, server_for
from c2c_hf.server.api import Health


class StockPipeline:
    def __init__(self, model: Path) -> None:
        import torch
        from transformers import pipeline

        torch.set_num_threads(1)  # The server already gives each core a picture.
        self.pipeline = pipeline("image-classification", model=str(model))

    def classify(self, picture: bytes, top: int) -> list[Score]:
        return self.pipeline(Image.open(io.BytesIO(picture)), top_k=top)

    def health(self) -> Health:
        return Health(labels=list(self.pipeline.model.config.label2id))


@contextmanager
def started(model: Path, *, stock: bool = False) -> Iterator[tuple[str, psutil.Process]]:
    """A server in a process of its own. Yields its host and port, and the process."""
    ours = ["-m", "c2c_hf", "serve", "--port", "0", "--model", model]
    command = [sys.executable, *([__file__, model, ".", "--be-stock-server"] if stock else ours)]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().partition("http://")[2].split()[0], process
        finally:
            process.terminate()


def ask(connection: HTTPConnection, picture: bytes) -> str | None:
    """The best label, or None if the request failed."""
    try:
        connection.request("POST", "/", picture)
        reply = connection.getresponse()
        answer = json.load(reply)
        return answer[0]["label"] if reply.status == 200 else None
    except (OSError, HTTPException, ValueError):
        connection.close()
        return None


def served(model: Path, files: Sequence[Path]) -> tuple[list[str | None], float]:
    """Each file's label, and the median seconds that a lone client waits for one."""
    labels, times = [], []
    with started(model) as (address, _), closing(HTTPConnection(address)) as connection:
        for picture in map(Path.read_bytes, files):
            began = time.perf_counter()
            labels.append(ask(connection, picture))
            times.append(time.perf_counter() - began)
    return labels, statistics.median(times)


def under_load(model: Path, pictures: Sequence[bytes], clients: int, seconds: float, *, stock: bool) -> list[str]:
    """A row of the table. Each client sends its next picture as soon as it has an answer."""

    def client(first: int) -> list[tuple[bool, float]]:
        answers = []
        with closing(HTTPConnection(address, timeout=120)) as connection:
            for picture in cycle(pictures[first::clients]):
                if (sent := time.perf_counter()) > began + seconds:
                    break
                answers.append((ask(connection, picture) is not None, time.perf_counter() - sent))
        return answers

    with started(model, stock=stock) as (address, process), ThreadPoolExecutor(clients) as pool:
        with closing(HTTPConnection(address)) as connection:
            ask(connection, pictures[0])
        began, cpu, megabytes = time.perf_counter(), sum(process.cpu_times()[:2]), []
        jobs = [pool.submit(client, first) for first in range(clients)]
        while wait(jobs, seconds / 6).not_done:
            megabytes.append(f"{process.memory_info().rss / 1e6:.0f}")
        elapsed, cpu = time.perf_counter() - began, sum(process.cpu_times()[:2]) - cpu
    answers = [answer for job in jobs for answer in job.result()]
    waits = [waited for succeeded, waited in answers if succeeded]
    percentiles = statistics.quantiles(waits, n=100)
    return [
        "Stock pipeline" if stock else "`c2c serve`",
        f"{len(waits) / elapsed:.1f}",
        f"{1000 * cpu / len(waits):.0f} ms",
        f"{percentiles[49]:.2f} s, {percentiles[98]:.2f} s",
        f"{len(answers) - len(waits)} of {len(answers):,}",
        ", ".join(megabytes[:6]),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("pictures", type=Path)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--be-stock-server", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.be_stock_server:
        app, listener = build_app(StockPipeline(args.model), Limits(20, 64)), listen("127.0.0.1", 0)
        print(address_of(listener), flush=True)
        return server_for(app).run([listener])
    pictures = [file.read_bytes() for file in picture_files(args.pictures)]
    print(
        "| Server | Requests a second | CPU a request | Wait: median, 99th percentile | Errors | Memory over time, MB |"
    )
    print("|---|--:|--:|--:|--:|---|")
    for stock in (False, True):
        print(
            f"| {' | '.join(under_load(args.model, pictures, args.clients, args.seconds, stock=stock))} |", flush=True
        )


if __name__ == "__main__":
    main()
