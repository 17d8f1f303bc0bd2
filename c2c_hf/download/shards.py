"""Splits links by host and runs the shards side by side, so that no host waits for another."""

import sys
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from c2c_hf.download import adapter, urls
from c2c_hf.download.hosts import limit_of
from c2c_hf.download.records import Failure, Job, Result
from c2c_hf.download.worker import MAX_IN_FLIGHT, Worker

_In = TypeVar("_In")
_Out = TypeVar("_Out")
_OPEN_FILES = 4096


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
        adapter.run_shard(its_jobs, threads, partial(unless_stopped, worker), partial(unless_stopped, deliver))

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
