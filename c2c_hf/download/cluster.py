"""Downloading and embedding on Ray, through img2dataset's distributor. Workers need no shared disk.

Ray runs a task again if its worker dies. The actors that remember what is done live on the driver's node, so the
second try takes over where the first stopped.
"""

import logging
import os
import queue
import threading
import uuid
import zlib
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from c2c_hf.core.messages import C2CError
from c2c_hf.core.network import user_agent
from c2c_hf.download.fetch import Fetcher
from c2c_hf.download.hosts import Hosts, Turn
from c2c_hf.download.records import Embed, Job, Result
from c2c_hf.download.shards import dealt, load, run_here
from c2c_hf.download.worker import Worker

MAX_TASK_LINKS = 10_000
_CPUS_A_KEEPER = 8


class _Mailbox:
    """Carries each link's first result to the driver; when it is full, workers wait."""

    def __init__(self) -> None:
        self._results: queue.Queue[Result] = queue.Queue(maxsize=2000)
        self._done: dict[str, object] = {}

    def put(self, result: Result) -> None:
        if self._done.setdefault(result.outcome.url, result.outcome) is result.outcome:
            self._results.put(result)

    def undone(self, jobs: list[Job]) -> list[Job]:
        return [job for job in jobs if job.link.url not in self._done]

    def reset(self) -> None:
        self._done.clear()

    @ray.method(concurrency_group="driver")
    def take(self) -> list[Result]:
        try:
            first = self._results.get(timeout=0.1)
        except queue.Empty:
            return []
        return [first, *(self._results.get() for _ in range(self._results.qsize()))]


class _Keeper:
    """`Hosts` for all workers. It knows which task holds each turn, so that a dead worker's can be given back."""

    def __init__(self) -> None:
        self._hosts = Hosts()
        self._held: defaultdict[str, dict[int, str]] = defaultdict(dict)  # By task: each ticket's host.

    def enter(self, task: str, name: str) -> Turn:
        turn = self._hosts.enter(name)
        if turn.ticket is not None:
            self._held[task][turn.ticket] = name
        return turn

    def leave(self, task: str, name: str, ticket: int, *report: Any) -> None:
        self._held[task].pop(ticket, None)
        self._hosts.leave(name, ticket, *report)

    def release(self, task: str) -> None:
        for ticket, name in self._held.pop(task, {}).items():
            self._hosts.leave(name, ticket, False, None, 0)


@dataclass
class _SharedHosts:
    """One task's view of the keepers: redirects and thumbnails lead every worker to the same few hosts."""

    keepers: list[Any]
    task: str

    def enter(self, name: str) -> Turn:
        return ray.get(self._keeper(name).enter.remote(self.task, name))

    def leave(self, name: str, *report: Any) -> None:
        ray.get(self._keeper(name).leave.remote(self.task, name, *report))

    def _keeper(self, name: str) -> Any:
        return self.keepers[zlib.crc32(name.encode()) % len(self.keepers)]


@dataclass
class _Task:
    """What img2dataset's distributor calls on a worker."""

    allow_private_hosts: bool
    size: int
    embed: Embed | None
    agent: str
    keepers: list[Any]
    mailbox: Any

    def __call__(self, share: tuple[str, list[Job]]) -> tuple[bool, None]:
        task, jobs = share
        ray.get([keeper.release.remote(task) for keeper in self.keepers])
        fetcher = Fetcher(self.allow_private_hosts, cast(Hosts, _SharedHosts(self.keepers, task)), self.agent)
        try:
            run_here(
                ray.get(self.mailbox.undone.remote(jobs)),
                Worker(fetcher, self.size, self.embed),
                lambda result: ray.get(self.mailbox.put.remote(result)),
            )
        finally:
            fetcher.close()
        return True, None


class Cluster:
    def __init__(self, allow_private_hosts: bool, size: int, embed: Embed | None) -> None:
        _connect()
        self._cpus = max(1, int(ray.cluster_resources().get("CPU", 1)))
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        keeper = ray.remote(num_cpus=0, scheduling_strategy=here, max_concurrency=256)(_Keeper)
        mailbox = ray.remote(num_cpus=0, scheduling_strategy=here, max_concurrency=16, concurrency_groups={"driver": 1})
        keepers = [keeper.remote() for _ in range(1 + self._cpus // _CPUS_A_KEEPER)]
        self._task = _Task(allow_private_hosts, size, embed, user_agent(), keepers, mailbox(_Mailbox).remote())

    def run(self, jobs: list[Job], deliver: Callable[[Result], None]) -> None:
        errors: list[Exception] = []
        shares = [(uuid.uuid4().hex, share) for share in dealt(jobs, max(self._cpus, len(jobs) // MAX_TASK_LINKS))]

        def distribute() -> None:
            try:
                load("distributor").ray_distributor(None, self._task, shares, None, 0)
            except Exception as error:  # Raised again below, on the caller's thread.
                errors.append(error)

        distributor, waiting = threading.Thread(target=distribute, daemon=True), len(jobs)
        try:
            ray.get(self._task.mailbox.reset.remote())
            distributor.start()
            while waiting:
                ended = not distributor.is_alive()
                results = ray.get(self._task.mailbox.take.remote())
                waiting -= len(results)
                for result in results:
                    deliver(result)
                if ended and not results:
                    break
            distributor.join()
            if errors:
                raise errors[0]
        except ray.exceptions.RayError as error:
            cause = str(error).strip().splitlines()[-1]
            raise C2CError(
                f"Downloading on Ray failed ({cause}). Every node needs this version of c2c-hf, and the backbones."
            ) from error

    def close(self) -> None:
        """Tasks end at their next call to one of these actors."""
        for actor in (*self._task.keepers, self._task.mailbox):
            with suppress(ray.exceptions.RayError):
                ray.kill(actor)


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
