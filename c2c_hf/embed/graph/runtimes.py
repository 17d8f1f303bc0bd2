"""Runs a graph on ONNX Runtime or OpenVINO. Only this file imports them, so they always come without telemetry."""

import os
import sys
import threading
from collections.abc import Callable, Mapping
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from c2c_hf.embed.graph.builder import Graph

# Takes a graph's inputs and gives its first output. A call takes one core, and threads may call at once: that beats
# sharing every product among all cores.
Compiled = Callable[..., np.ndarray]


def import_onnxruntime() -> Any:
    # Importing it starts reports to Microsoft unless this is set (see Privacy.md in its package).
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    return onnxruntime


def import_openvino() -> Any:
    # Importing it reports to Intel through this package. Told that it is missing, it uses its own silent stub.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino

    return openvino


@cache
def _core() -> Any:
    return import_openvino().Core()


@cache
def has_bf16() -> bool:
    """Whether OpenVINO is installed, as it is on x86, and the processor has instructions for bf16."""
    # OpenVINO's kernels obey this limit on instructions, but its report of what the processor has does not.
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA", "ALL").upper()
    if find_spec("openvino") is None or not any(word in limit for word in ("ALL", "DEFAULT", "BF16", "FP16", "AMX")):
        return False
    return _core().get_property("CPU", "INFERENCE_PRECISION_HINT") == import_openvino().Type.bf16


def open_session(model: bytes, initializers: Mapping[str, Any] = {}) -> Any:
    """A session of ONNX Runtime that takes one core for each call."""
    runtime = import_onnxruntime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3  # Errors only.
    options.add_external_initializers(list(initializers), list(initializers.values()))
    return runtime.InferenceSession(model, options, ["CPUExecutionProvider"])


def on_onnxruntime(graph: "Graph") -> Compiled:
    runtime = import_onnxruntime()
    model, weights = graph.without_weights()
    # Weights must be initializers, so that it packs them for its kernels once. Their data is handed over below.
    for described in model.graph.input[len(model.graph.input) - len(weights) :]:
        tensor = model.graph.initializer.add(name=described.name, data_type=described.type.tensor_type.elem_type)
        tensor.dims.extend(weights[described.name].shape)
        tensor.data_location = tensor.EXTERNAL
        tensor.external_data.add(key="location", value="memory")
    del model.graph.input[len(model.graph.input) - len(weights) :]
    values = {name: runtime.OrtValue.ortvalue_from_numpy(array) for name, array in weights.items()}
    session = open_session(model.SerializeToString(), values)
    names = [described.name for described in model.graph.input]
    return lambda *inputs: session.run(None, dict(zip(names, inputs, strict=True)))[0]


def on_openvino(graph: "Graph", threads: int) -> Compiled:
    """Computes in bf16 all that is not quantised."""
    openvino = import_openvino()
    model, weights = graph.without_weights()
    network = _core().read_model(model.SerializeToString())
    inputs = network.get_parameters()[: len(model.graph.input) - len(weights)]
    for parameter, array in zip(network.get_parameters()[len(inputs) :], weights.values(), strict=True):
        parameter.output(0).replace(openvino.op.Constant(array, shared_memory=True).output(0))
    settings = {
        "INFERENCE_PRECISION_HINT": "bf16",
        "INFERENCE_NUM_THREADS": threads,
        "NUM_STREAMS": str(threads),
        "ENABLE_HYPER_THREADING": True,
        "ENABLE_CPU_PINNING": False,  # Downloads, and other processes, share these cores.
    }
    compiled = _core().compile_model(openvino.Model(network.get_results(), inputs), "CPU", settings)
    local = threading.local()

    def run(*inputs: np.ndarray) -> np.ndarray:
        if not hasattr(local, "request"):
            local.request = compiled.create_infer_request()
        return local.request.infer(list(inputs), share_inputs=False)[0]

    return run
