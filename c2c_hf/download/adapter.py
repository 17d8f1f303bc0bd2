"""Runs one shard through img2dataset, with our `fetch` in place of its own.

`import img2dataset` takes seconds, loads wandb and lets albumentations check its version online. The two modules we use
need none of that, so each is loaded alone, as a private copy: a program's own img2dataset is left as it is.
"""

import importlib.util
import io
import itertools
import sys
import uuid
from array import array
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import fsspec
import pyarrow as pa

from c2c_hf.core.messages import C2CError
from c2c_hf.download.records import Job, Result

_ALIAS = "_c2c_img2dataset"


class _Counter(Counter[str]):
    def increment(self, key: str) -> None:
        self[key] += 1


def load(name: str) -> Any:
    """A fresh copy of `img2dataset.NAME`."""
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


def run_shard(
    jobs: Sequence[Job], threads: int, work: Callable[[Job], Result | None], deliver: Callable[[Result], None]
) -> None:
    """`work` and `deliver` must not raise: img2dataset would hang on the first and swallow the second."""
    results: dict[int, Result | None] = {}

    def download(row: tuple[int, str], **_: Any) -> tuple[int, io.BytesIO | None, str | None]:
        result = results[row[0]] = work(jobs[row[0]])
        if result and result.jpeg:
            return row[0], io.BytesIO(result.jpeg), None
        return row[0], None, result.outcome.status if result else "cancelled"

    class Writer:
        def __init__(self, *_: Any) -> None: ...

        def write(self, image: bytes | None, key: str, *_: Any) -> None:
            if result := results.pop(int(key)):
                deliver(result)

        def close(self) -> None: ...

    module = load("downloader")
    module.download_image_with_retry = download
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
        **dict.fromkeys(("timeout", "retries", "user_agent_token", "disallowed_header_directives")),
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
