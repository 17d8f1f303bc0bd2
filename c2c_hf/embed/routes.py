"""Which runtime and precision compute a backbone's features on this machine."""

import os
import platform
import shutil
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import Protocol

import numpy as np
from PIL import Image

from c2c_hf.core.messages import C2CError
from c2c_hf.embed.body import WEIGHTS, Body
from c2c_hf.embed.families import FOLDED

PRECISIONS = ("int8", "bf16", "fp32", "torch")
REVISION = "b"  # In cache keys. Change it whenever quantising or merging changes.
_TINY = 8_000_000  # Bytes of weights, below which lower precision saves no time.
_KEPT_LOADED = 4


class Runtime(Protocol):
    batch: int

    def start(self, image: Image.Image) -> np.ndarray:
        """The work on one picture. Runs on many threads at once."""

    def finish(self, started: Sequence[np.ndarray]) -> np.ndarray:
        """A row for each picture: its vector, then its embedding aligned with text if that is another."""


@dataclass(frozen=True)
class Route:
    device: str
    runtime: str
    precision: str  # Of everything that is not quantised.
    quantised: bool = False
    merged: bool = False  # Tokens are merged, if `cpu.merging` has a schedule for the backbone.

    def __str__(self) -> str:
        """Part of the feature cache's key. It leaves out which of several GPUs did the work."""
        short_cut = [f"int8{REVISION}"] if self.quantised else [f"merged-{REVISION}"] * self.merged
        return "-".join([self.runtime, self.device.partition(":")[0], self.precision, *short_cut])


def choose_route(body: Body, *, exact: bool, precision: str | None = None) -> Route:
    """The fastest route that is no coarser than `precision`, which defaults to C2C_PRECISION."""
    precision = precision or os.environ.get("C2C_PRECISION") or "int8"
    if precision not in PRECISIONS:
        raise C2CError(f"C2C_PRECISION is {precision!r}. Unset it, or choose from {', '.join(PRECISIONS)}.")
    full = precision in ("fp32", "torch") or (body.folder / WEIGHTS).stat().st_size < _TINY
    # Half precision is known to be close for our own families. For others it is good enough to train on.
    full = full or (exact and not body.is_native)
    device = pick_device()
    if device != "cpu":
        # Some architectures that were trained in bf16 overflow fp16.
        return Route(device, "torch", "fp32" if full else "fp16" if body.is_native else "bf16")
    if not has_openvino():
        return Route(device, "torch", "fp32")

    from c2c_hf.embed.cpu.engine import float_precision, gains_from_int8

    floats = "fp32" if full else float_precision()
    if precision == "torch" or not body.is_native:
        return Route(device, "torch", floats)
    coarse = precision == "int8" and not (exact or full)
    return Route(device, "openvino", floats, coarse and gains_from_int8(), coarse and FOLDED in body.config)


def has_openvino() -> bool:
    """It is installed only on platforms for which it has a wheel."""
    return find_spec("openvino") is not None


@cache
def pick_device() -> str:
    """Accelerate's choice. Asking it costs seconds, so it is asked only where there may be an accelerator."""
    apple = (platform.system(), platform.machine()) == ("Darwin", "arm64")
    if not apple and not any(map(shutil.which, ("nvidia-smi", "rocm-smi", "amd-smi", "xpu-smi", "npu-smi", "hl-smi"))):
        return "cpu"

    from accelerate import PartialState

    device = PartialState(cpu=os.environ.get("ACCELERATE_USE_CPU", "").lower() in ("1", "true")).device
    return "cpu" if device.type == "cpu" else str(device)


def threads() -> int:
    limit = os.environ.get("OMP_NUM_THREADS", "")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, int(limit)) if limit.isdecimal() and int(limit) else cores


_loaded: dict[tuple[str, Route], Runtime] = {}
_loading = threading.Lock()


def load_runtime(body: Body, route: Route) -> Runtime:
    """Shared by every backbone with the same weights, such as a project's and its saved model's."""
    with _loading:
        runtime = _loaded.pop((body.fingerprint, route), None) or _load(body, route)
        _loaded[body.fingerprint, route] = runtime
        if len(_loaded) > _KEPT_LOADED:
            del _loaded[next(iter(_loaded))]
        return runtime


def _load(body: Body, route: Route) -> Runtime:
    if route.runtime == "torch":
        from c2c_hf.embed.torch_runtime import TorchRuntime

        return TorchRuntime(body, route.device, route.precision)

    from c2c_hf.embed.cpu.vision import VisionRuntime

    return VisionRuntime(body, route, threads())
