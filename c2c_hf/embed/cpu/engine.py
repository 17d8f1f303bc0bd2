"""The only place that imports OpenVINO, so that it always comes without its telemetry."""

import platform
import sys
import threading
from functools import cache
from typing import Any

import numpy as np

# Importing OpenVINO reports to Intel through this package. Told that it is missing, OpenVINO uses its own silent stub.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]

import openvino as ov  # noqa: E402
import openvino.opset13 as op  # noqa: E402

__all__ = ["Graph", "Node", "float_precision", "floats", "gains_from_int8", "integers", "op"]

Node = Any


@cache
def _core() -> Any:
    return ov.Core()


@cache
def float_precision() -> str:
    """bf16 where the processor has instructions for it."""
    return "bf16" if _core().get_property("CPU", "INFERENCE_PRECISION_HINT") == ov.Type.bf16 else "fp32"


def gains_from_int8() -> bool:
    return platform.machine().lower() in ("x86_64", "amd64")


def floats(value: Any) -> Node:
    return op.constant(np.asarray(value, np.float32, order="C"))


def integers(*values: int) -> Node:
    return op.constant(np.array(values, np.int64))


class Graph:
    """A compiled graph. Each call takes one core, which beats sharing every product among all of them."""

    def __init__(self, inputs: list[Node], output: Node, precision: str, threads: int) -> None:
        settings = {
            "INFERENCE_PRECISION_HINT": {"fp32": "f32", "bf16": "bf16"}[precision],
            "INFERENCE_NUM_THREADS": threads,
            "NUM_STREAMS": str(threads),
            "ENABLE_HYPER_THREADING": True,
            "ENABLE_CPU_PINNING": False,  # Downloads, and other processes, share these cores.
        }
        self._compiled = _core().compile_model(ov.Model([output], inputs), "CPU", settings)
        self._local = threading.local()

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        if not hasattr(self._local, "request"):
            self._local.request = self._compiled.create_infer_request()
        return self._local.request.infer(list(inputs), share_inputs=False)[0]
