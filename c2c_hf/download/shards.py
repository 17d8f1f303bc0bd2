"""Splits links by host and runs the shards side by side through img2dataset, with our `fetch` in place of its own.

`import img2dataset` takes seconds, loads wandb and lets albumentations check its version online. The two modules we use
need none of that, so each is loaded alone, as a private copy: a program's own img2dataset is left as it is.
"""

import importlib.util
import io
import itertools
import sys
import threading
import uuid
from array import array
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import fsspec
import pyarrow as pa

from c2c_hf.core.messages import C2CError
from c2c_hf.core.network import user_agent
from c2c_hf.download import urls
from c2c_hf.download.fetch import Fetcher
from c2c_hf.download.hosts import Hosts, limit_of
from c2c_hf.download.records import Embed, Failure, Job, Result
from c2c_hf.download.worker import MAX_IN_FLIGHT, Worker

_In = TypeVar("_In")
_Out = TypeVar("_Out")
_OPEN_FILES = 4096
_ALIAS = "_c2c_img2dataset"
_loading = threading.Lock()  # Shards start together, and `cache` alone would let each of them load the module.


class Local:
    def __init__(self, allow_private_hosts: bool, size: int, embed: Embed | None = None) -> None:
        self._worker = Worker(Fetcher(allow_private_hosts, Hosts(), user_agent()), size, embed)

    def run(self, jobs: list[Job], deliver: Callable[[Result], None]) -> None:
        run_here(jobs, self._worker, deliver)

    def close(self) -> None:
        self._worker.fetcher.close()


def by_host(jobs: Iterable[Job]) -> list[tuple[str, list[Job]]]:
    """The longest shard first, since it is the one that ends last."""
    shards = defaultdict(list)
    for job in jobs:
        try:
            host = urls.host_of(urls.parse(job.link.url))
        except Failure:
            host = ""  # `fetch` will say what is wrong with it.
        shards[host].append(job)
    return sorted(shards.items(), key=lambda shard: -len(shard[1]))


def dealt(jobs: Sequence[Job], most: int) -> list[list[Job]]:
    """At most so many shares of about one size. A host's links stay together, unless they would overfill a share."""
    size = -(-len(jobs) // most)
    pieces = [shard[first : first + size] for _, shard in by_host(jobs) for first in range(0, len(shard), size)]
    shares: list[list[Job]] = [[] for _ in range(min(most, len(pieces)))]
    for piece in sorted(pieces, key=len, reverse=True):
        min(shares, key=len).extend(piece)
    return shares


def run_here(jobs: Iterable[Job], worker: Worker, deliver: Callable[[Result], None]) -> None:
    """Returns when all are delivered or the worker's fetcher is closed. The first error stops the rest."""
    _allow_open_files()
    waiting, closed = deque(by_host(jobs)), worker.fetcher.closed
    errors: list[BaseException] = []

    def unless_stopped(function: Callable[[_In], _Out], argument: _In) -> _Out | None:
        try:
            return None if closed.is_set() else function(argument)
        except BaseException as error:  # Raised again below, on the caller's thread.
            errors.append(error)
            worker.fetcher.close()
            return None

    def run(shard: tuple[str, list[Job]]) -> None:
        host, its_jobs = shard
        threads = min(limit_of(host), len(its_jobs))
        run_shard(its_jobs, threads, partial(unless_stopped, worker), partial(unless_stopped, deliver))

    def take_shards() -> None:
        with suppress(IndexError):
            while True:
                unless_stopped(run, waiting.popleft())

    # Daemons, unlike an executor's threads, cannot keep the process alive with a look-up that hangs.
    runners = [threading.Thread(target=take_shards, daemon=True) for _ in range(min(len(waiting), MAX_IN_FLIGHT))]
    for runner in runners:
        runner.start()
    for runner in runners:
        runner.join()
    if errors:
        raise errors[0]


def _allow_open_files() -> None:
    """macOS starts a process with room for 256, fewer than the connections that are kept alive."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < _OPEN_FILES:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (min(_OPEN_FILES, hard) if hard > 0 else _OPEN_FILES, hard))


class _Counter(Counter[str]):
    def increment(self, key: str) -> None:
        self[key] += 1


def load(name: str) -> Any:
    """A private copy of `img2dataset.NAME`."""
    package = importlib.util.find_spec("img2dataset")
    if package is None or package.origin is None:
        raise C2CError("Downloading needs img2dataset: pip install 'img2dataset>=1.47,<1.48'")
    logger = ModuleType(f"{_ALIAS}.logger")  # The real one imports wandb; the journal is our log.
    vars(logger).update(CappedCounter=_Counter, write_stats=lambda *stats: None)
    sys.modules.setdefault(logger.__name__, logger)
    spec = importlib.util.spec_from_file_location(f"{_ALIAS}.{name}", Path(package.origin).with_name(f"{name}.py"))
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@cache
def _shard_downloader() -> Any:
    """img2dataset has no hook for fetching, and all shards share the module.

    It passes `retries` unread to its own fetch function, so that argument carries each shard's function to ours.
    """
    module = load("downloader")
    module.download_image_with_retry = lambda row, retries, **_: retries(row[0])
    return module


def run_shard(
    jobs: Sequence[Job], threads: int, work: Callable[[Job], Result | None], deliver: Callable[[Result], None]
) -> None:
    """`work` and `deliver` must not raise: img2dataset would hang on the first and swallow the second."""
    results: dict[int, Result | None] = {}

    def download(index: int) -> tuple[int, io.BytesIO | None, str | None]:
        result = results[index] = work(jobs[index])
        if result and result.jpeg:
            return index, io.BytesIO(result.jpeg), None
        return index, None, result.outcome.status if result else "cancelled"

    class Writer:
        def __init__(self, *_: Any) -> None: ...

        def write(self, image: bytes | None, key: str, *_: Any) -> None:
            if result := results.pop(int(key)):
                deliver(result)

        def close(self) -> None: ...

    with _loading:
        module = _shard_downloader()
    downloader = module.Downloader(
        sample_writer_class=Writer,
        # Already shrunk, on the fetching threads: img2dataset would resize a whole shard on one.
        resizer=lambda stream, boxes: (stream.getvalue(), None, None, None, None, None),
        thread_count=threads,
        column_list=["url"],
        number_sample_per_shard=len(jobs),
        oom_shard_count=1,
        encode_format="jpg",
        save_caption=False,
        extract_exif=False,
        **dict.fromkeys(("output_folder", "compute_hash", "verify_hash_type")),
        **dict.fromkeys(("timeout", "user_agent_token", "disallowed_header_directives")),
        retries=download,  # See `_shard_downloader`.
    )
    downloader.download_shard((0, _shard_file(jobs)))


def _shard_file(jobs: Sequence[Job]) -> str:
    """An Arrow file in memory, which img2dataset deletes. Built from buffers, since `pa.array` imports pandas."""
    urls = [job.link.url.encode(errors="replace") for job in jobs]
    offsets = array("q", itertools.accumulate(map(len, urls), initial=0))
    column = pa.LargeStringArray.from_buffers(len(urls), pa.py_buffer(offsets), pa.py_buffer(b"".join(urls)))
    batch = pa.RecordBatch.from_arrays([column], ["url"])
    path = f"memory://c2c-{uuid.uuid4().hex}.feather"
    with fsspec.open(path, "wb") as file, pa.ipc.new_file(file, batch.schema) as writer:
        writer.write_batch(batch)
    return path
