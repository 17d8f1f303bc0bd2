"""The only place that imports OpenVINO, so that it always comes without its telemetry."""

import os
import sys
import threading
from functools import cache
from typing import Any

import numpy as np

# Importing OpenVINO reports to Intel through this package. Told that it is missing, OpenVINO uses its own silent stub.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]

import openvino as ov  # noqa: E402
import openvino.opset13 as op  # noqa: E402

__all__ = ["Graph", "Node", "float_precision", "floats", "gains_from_int8", "int8_product", "integers", "op"]

Node = Any


@cache
def _core() -> Any:
    return ov.Core()


@cache
def float_precision() -> str:
    """bf16 where the processor has instructions for it."""
    # OpenVINO's kernels obey this limit on instructions, but its report of what the processor has does not.
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA", "ALL").upper()
    if not any(word in limit for word in ("ALL", "DEFAULT", "BF16", "FP16", "AMX")):
        return "fp32"
    return "bf16" if _core().get_property("CPU", "INFERENCE_PRECISION_HINT") == ov.Type.bf16 else "fp32"


@cache
def gains_from_int8() -> bool:
    """Whether OpenVINO has its fast int8 kernels here, as with VNNI. With AVX2 alone, int8 is slower than fp32."""
    if float_precision() == "bf16":
        return True
    x = op.parameter([1, 64, 64], np.float32)
    product = int8_product(x, 1.0, np.eye(64, dtype=np.int8), np.full((64, 1), 0.5))
    compiled = _core().compile_model(ov.Model([product], [x]), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    kernels = (
        node.get_rt_info()["primitiveType"].astype(str).lower() for node in compiled.get_runtime_model().get_ops()
    )
    return any(kernel.startswith("brgemm") and kernel.endswith("8") for kernel in kernels)


def int8_product(x: Node, limit: float, weight: np.ndarray, scale: np.ndarray) -> Node:
    """`x`, which lies within `limit` of zero, times `weight * scale`. OpenVINO makes this one int8 kernel."""
    low, high = floats(-limit * 128 / 127), floats(limit)
    scaled = op.multiply(op.convert(op.constant(weight), "f32"), floats(scale))
    return op.matmul(op.fake_quantize(x, low, high, low, high, 256), scaled, False, True)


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
