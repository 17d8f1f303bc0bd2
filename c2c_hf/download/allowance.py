"""The time and memory that one link may use."""

import threading
import time
from typing import Self

from c2c_hf.download.records import Failure

LINK_SECONDS = 30.0
MAX_BYTES = 32 * 1024 * 1024
# Only a few bodies at once may grow past this, which bounds memory whatever the servers send.
_LARGE_BYTES = 4 * 1024 * 1024
_large_bodies = threading.BoundedSemaphore(8)


class Allowance:
    """The clock starts now. Leave the `with` block once the body is no longer needed."""

    def __init__(self) -> None:
        self.deadline = time.monotonic() + LINK_SECONDS
        self._is_large = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._is_large:
            _large_bodies.release()

    @property
    def seconds(self) -> float:
        return max(0.0, self.deadline - time.monotonic())

    def hold(self, size: int) -> None:
        if size > _LARGE_BYTES and not self._is_large:
            self._is_large = _large_bodies.acquire(timeout=self.seconds)
            if not self._is_large:
                raise Failure("passing", "timed out")
