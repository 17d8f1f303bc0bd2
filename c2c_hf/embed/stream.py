"""Keeps every core busy with a stream of pictures, in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain

import numpy as np
from PIL import Image

from c2c_hf.core.pictures import Picture, UnreadablePicture
from c2c_hf.embed.routes import Runtime, threads


def embed_stream(
    pictures: Iterable[Picture],
    load: Callable[[], Runtime],
    decode: Callable[[Picture], Image.Image],
    failures: dict[str, str] | None,
) -> Iterator[tuple[list[str], np.ndarray]]:
    """Batches of hashes and vectors. The runtime is loaded only once there is a picture for it."""
    pictures = iter(pictures)
    first = next(pictures, None)
    if first is None:
        return
    runtime = load()
    batch: dict[str, np.ndarray] = {}
    pool = ThreadPoolExecutor(threads(), "c2c-embed")
    try:
        jobs = ((p.hash, pool.submit(lambda p: runtime.start(decode(p)), p)) for p in chain([first], pictures))
        for hash, job in _ahead(jobs, 4 * threads() + 2 * runtime.batch):
            try:
                batch[hash] = job.result()
            except UnreadablePicture as error:
                if failures is None:
                    raise
                failures[hash] = error.reason
            if len(batch) >= runtime.batch:
                yield list(batch), runtime.finish(list(batch.values()))
                batch = {}
        if batch:
            yield list(batch), runtime.finish(list(batch.values()))
    finally:
        pool.shutdown(cancel_futures=True)


def _ahead(jobs: Iterable[tuple[str, Future[np.ndarray]]], most: int) -> Iterator[tuple[str, Future[np.ndarray]]]:
    waiting: deque[tuple[str, Future[np.ndarray]]] = deque()
    for job in jobs:
        waiting.append(job)
        while waiting and (len(waiting) > most or waiting[0][1].done()):
            yield waiting.popleft()
    yield from waiting
