"""Which runtime, device and precision compute features on this machine, and the thread pool that feeds them."""

import os
import shutil
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import Protocol, TypeVar

import numpy as np
from PIL import Image

from c2c_hf.core.messages import C2CError
from c2c_hf.core.pictures import Picture, UnreadablePicture
from c2c_hf.embed.architectures import merge_schedule
from c2c_hf.embed.encoder import VisionEncoder
from c2c_hf.embed.graph.runtimes import has_bf16

PRECISIONS = ("int8", "bf16", "fp32", "torch")
REVISION = "c"  # In cache keys. Change it whenever quantising or merging changes.
_TINY = 8_000_000  # Bytes of weights, below which lower precision saves no time.
_KEPT_LOADED = 4

Tag = TypeVar("Tag")


class Runtime(Protocol):
    batch: int

    def start(self, image: Image.Image) -> np.ndarray:
        """The work on one picture. Runs on many threads at once."""

    def finish(self, started: Sequence[np.ndarray]) -> np.ndarray:
        """A row for each picture: its vector, then its embedding aligned with text if that is another."""


@dataclass(frozen=True)
class Backend:
    device: str
    runtime: str
    precision: str  # Of everything that is not quantised.
    quantised: bool = False
    merged: bool = False  # Similar tokens go on as one. Only a quantised graph does this.

    def __str__(self) -> str:
        """Part of the feature cache's key. It leaves out which of several GPUs did the work."""
        short_cut = [f"int8{REVISION}"] * self.quantised + ["merged"] * self.merged
        return "-".join([self.runtime, self.device.partition(":")[0], self.precision, *short_cut])


def choose_backend(encoder: VisionEncoder, *, exact: bool, precision: str | None = None, merge: bool = True) -> Backend:
    """The fastest backend that is no coarser than `precision`, which defaults to C2C_PRECISION."""
    precision = precision or os.environ.get("C2C_PRECISION") or "int8"
    if precision not in PRECISIONS:
        raise C2CError(f"C2C_PRECISION is {precision!r}. Unset it, or choose from {', '.join(PRECISIONS)}.")
    full = precision in ("fp32", "torch") or encoder.weight_bytes < _TINY
    # Half precision is known to be close for our own families. For others it is good enough to train on.
    full = full or (exact and not encoder.is_native)
    device = pick_device()
    if device != "cpu":
        # Some architectures that were trained in bf16 overflow fp16.
        return Backend(device, "torch", "fp32" if full else "fp16" if encoder.is_native else "bf16")
    floats = "fp32" if full or not has_bf16() else "bf16"
    if precision == "torch" or not encoder.is_native:
        return Backend(device, "torch", floats)
    # With bf16, OpenVINO takes half to three quarters of ONNX Runtime's time. Without, it is at best as fast.
    runtime = "openvino" if floats == "bf16" else "onnxruntime"
    coarse = precision == "int8" and not (exact or full)
    return Backend(device, runtime, floats, coarse, coarse and merge and bool(merge_schedule(encoder.config)))


@cache
def pick_device() -> str:
    """Accelerate's choice. Asking it costs seconds, so it is asked only where there may be an accelerator.

    Apple's GPU is untested and needs torch, so it is taken only on request.
    """
    tools = ("nvidia-smi", "rocm-smi", "amd-smi", "xpu-smi", "npu-smi", "hl-smi")
    if not _is_on("C2C_APPLE_GPU") and not any(map(shutil.which, tools)):
        return "cpu"

    from accelerate import PartialState

    device = PartialState(cpu=_is_on("ACCELERATE_USE_CPU")).device
    return "cpu" if device.type == "cpu" else str(device)


def _is_on(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "true")


def threads() -> int:
    limit = os.environ.get("OMP_NUM_THREADS", "")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, int(limit)) if limit.isdecimal() and int(limit) else cores


_loaded: dict[tuple[str, Backend], Runtime] = {}
_loading = threading.Lock()


def load_runtime(encoder: VisionEncoder, backend: Backend) -> Runtime:
    """Shared by every backbone with the same weights, such as a project's and its saved model's."""
    with _loading:
        runtime = _loaded.pop((encoder.fingerprint, backend), None) or _load(encoder, backend)
        _loaded[encoder.fingerprint, backend] = runtime
        if len(_loaded) > _KEPT_LOADED:
            del _loaded[next(iter(_loaded))]
        return runtime


def _load(encoder: VisionEncoder, backend: Backend) -> Runtime:
    if backend.runtime == "torch":
        from c2c_hf.embed.torch_backend import TorchRuntime

        return TorchRuntime(encoder, backend.device, backend.precision)

    from c2c_hf.embed.graph.vision import VisionRuntime

    return VisionRuntime(encoder, backend, threads())


def embed_stream(
    pictures: Iterable[tuple[Tag, Picture]],
    load: Callable[[], Runtime],
    decode: Callable[[Picture], Image.Image],
    failures: dict[str, str] | None,
) -> Iterator[tuple[list[Tag], np.ndarray]]:
    """Batches of the pictures' tags and vectors, on every core and in bounded memory.

    The runtime is loaded only once there is a picture for it.
    """
    pictures = iter(pictures)
    first = next(pictures, None)
    if first is None:
        return
    runtime = load()
    batch: dict[Tag, np.ndarray] = {}
    pool = ThreadPoolExecutor(threads(), "c2c-embed")
    try:
        jobs = (
            ((tag, picture.hash), pool.submit(lambda each: runtime.start(decode(each)), picture))
            for tag, picture in chain([first], pictures)
        )
        for (tag, hash), job in _ahead(jobs, 4 * threads() + 2 * runtime.batch):
            try:
                batch[tag] = job.result()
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


def _ahead(jobs: Iterable[tuple[Tag, Future[np.ndarray]]], most: int) -> Iterator[tuple[Tag, Future[np.ndarray]]]:
    """The jobs in order, with up to `most` started ahead of the one that is handed on."""
    waiting: deque[tuple[Tag, Future[np.ndarray]]] = deque()
    for job in jobs:
        waiting.append(job)
        while waiting and (len(waiting) > most or waiting[0][1].done()):
            yield waiting.popleft()
    yield from waiting
