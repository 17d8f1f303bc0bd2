"""Downloading on Ray, through img2dataset's distributor. Workers need this package, but no shared disk."""

import logging
import os
import queue
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast

import ray

from c2c_hf.core.messages import C2CError
from c2c_hf.core.network import user_agent
from c2c_hf.download.fetch import Fetcher
from c2c_hf.download.hosts import Hosts, Turn
from c2c_hf.download.records import Job, Result
from c2c_hf.download.shards import by_host, load, run_here
from c2c_hf.download.worker import Worker

MAX_TASK_LINKS = 10_000
_CPUS_A_KEEPER = 8


class _Mailbox:
    """Carries results to the driver; when it is full, workers wait."""

    def __init__(self) -> None:
        self._results: queue.Queue[Result] = queue.Queue(maxsize=2000)

    def put(self, result: Result) -> None:
        self._results.put(result)

    @ray.method(concurrency_group="driver")
    def take(self) -> list[Result]:
        try:
            first = self._results.get(timeout=0.1)
        except queue.Empty:
            return []
        return [first, *(self._results.get() for _ in range(self._results.qsize()))]


@dataclass
class _SharedHosts:
    """`Hosts`, kept in actors: redirects and thumbnails lead every worker to the same few hosts."""

    keepers: list[Any]

    def enter(self, name: str) -> Turn:
        return ray.get(self._keeper(name).enter.remote(name))

    def leave(self, name: str, *report: Any) -> None:
        ray.get(self._keeper(name).leave.remote(name, *report))

    def _keeper(self, name: str) -> Any:
        return self.keepers[zlib.crc32(name.encode()) % len(self.keepers)]


@dataclass
class _Task:
    """What img2dataset's distributor calls on a worker."""

    allow_private_hosts: bool
    size: int
    agent: str
    hosts: _SharedHosts
    mailbox: Any

    def __call__(self, jobs: list[Job]) -> tuple[bool, None]:
        fetcher = Fetcher(self.allow_private_hosts, cast(Hosts, self.hosts), self.agent)
        try:
            run_here(jobs, Worker(fetcher, self.size), lambda result: ray.get(self.mailbox.put.remote(result)))
        finally:
            fetcher.close()
        return True, None


class Cluster:
    def __init__(self, allow_private_hosts: bool, size: int) -> None:
        _connect()
        self._cpus = max(1, int(ray.cluster_resources().get("CPU", 1)))
        keeper = ray.remote(num_cpus=0, max_concurrency=256)(Hosts)
        hosts = _SharedHosts([keeper.remote() for _ in range(1 + self._cpus // _CPUS_A_KEEPER)])
        mailbox = ray.remote(num_cpus=0, max_concurrency=16, concurrency_groups={"driver": 1})(_Mailbox).remote()
        self._task = _Task(allow_private_hosts, size, user_agent(), hosts, mailbox)

    def run(self, jobs: list[Job], deliver: Callable[[Result], None]) -> None:
        errors: list[Exception] = []

        def distribute() -> None:
            try:
                load("distributor").ray_distributor(None, self._task, self._tasks(jobs), None, 0)
            except Exception as error:  # Raised again below, on the caller's thread.
                errors.append(error)

        distributor = threading.Thread(target=distribute, daemon=True)
        distributor.start()
        # Ray runs a task again if its worker dies, so a link can be reported twice.
        waiting = {job.link.url for job in jobs}
        try:
            while waiting:
                ended = not distributor.is_alive()
                results = ray.get(self._task.mailbox.take.remote())
                for result in results:
                    if result.outcome.url in waiting:
                        waiting.remove(result.outcome.url)
                        deliver(result)
                if ended and not results:
                    break
            distributor.join()
            if errors:
                raise errors[0]
        except ray.exceptions.RayError as error:
            cause = str(error).strip().splitlines()[-1]
            raise C2CError(f"Downloading on Ray failed ({cause}). Every node needs c2c-hf installed.") from error

    def close(self) -> None:
        """Tasks end at their next call to one of these actors."""
        for actor in (*self._task.hosts.keepers, self._task.mailbox):
            with suppress(ray.exceptions.RayError):
                ray.kill(actor)

    def _tasks(self, jobs: list[Job]) -> Iterator[list[Job]]:
        """A task takes a whole CPU, so it gets many hosts; each host's links stay in one task."""
        shards = by_host(jobs)
        count = min(len(shards), max(self._cpus, len(jobs) // MAX_TASK_LINKS))
        for first in range(count):
            yield [job for _, shard in shards[first::count] for job in shard]


def _connect() -> None:
    if ray.is_initialized():
        return
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        ray.init(address=os.environ.get("RAY_ADDRESS", "auto"), log_to_driver=False, logging_level=logging.ERROR)
    except ray.exceptions.RayError as error:
        raise C2CError(f"Cannot join the Ray cluster: {' '.join(str(error).split())}") from error
    except ConnectionError as error:
        raise C2CError(
            "No Ray cluster was found: run `ray start --head --disable-usage-stats`, or set RAY_ADDRESS."
        ) from error
