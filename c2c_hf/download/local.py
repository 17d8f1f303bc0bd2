"""Downloading in this process."""

from collections.abc import Callable

from c2c_hf.core.network import user_agent
from c2c_hf.download.fetch import Fetcher
from c2c_hf.download.hosts import Hosts
from c2c_hf.download.records import Job, Result
from c2c_hf.download.shards import run_here
from c2c_hf.download.worker import Worker


class Local:
    def __init__(self, allow_private_hosts: bool, size: int) -> None:
        self._worker = Worker(Fetcher(allow_private_hosts, Hosts(), user_agent()), size)

    def run(self, jobs: list[Job], deliver: Callable[[Result], None]) -> None:
        run_here(jobs, self._worker, deliver)

    def close(self) -> None:
        self._worker.fetcher.close()
