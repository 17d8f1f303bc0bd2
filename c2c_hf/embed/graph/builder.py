"""Writes an ONNX graph node by node, in standard operators."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

OPSET = 20  # The first with Gelu.
_LARGE = 1 << 16  # Bytes. Shapes and indices, which runtimes must read to optimise a graph, are smaller.

Value = str  # The name of an input, or of a node's output.
Operand = Value | np.ndarray | np.generic


def floats(value: Any) -> np.ndarray:
    return np.asarray(value, np.float32)


def integers(*values: int) -> np.ndarray:
    return np.array(values, np.int64)


def to_int8(matrix: np.ndarray, levels: int = 127) -> tuple[np.ndarray, np.ndarray]:
    """Integers within `levels` of zero, and a scale for each row: `matrix` is about `integers * scale[:, None]`."""
    scale = np.maximum(np.abs(matrix).max(axis=1), 1e-12) / levels
    return np.rint(matrix / scale[:, None]).astype(np.int8), scale.astype(np.float32)


class Graph:
    """`compact` is for a file: each `matrix` is stored in fewer bytes, and a runtime expands it while loading.

    With `unsigned`, integer products are of unsigned bytes. That is slower on x86, but all 8 bits are safe everywhere.
    """

    def __init__(self, *, compact: bool = False, unsigned: bool = False) -> None:
        self.compact, self.unsigned = compact, unsigned
        self._nodes: list[NodeProto] = []
        self._inputs: list[ValueInfoProto] = []
        self._outputs: list[ValueInfoProto] = []
        self._constants: dict[str, np.ndarray] = {}

    def input(self, name: str, dtype: type, shape: Sequence[int | str]) -> Value:
        self._inputs.append(_described(name, dtype, shape))
        return name

    def output(self, name: str, value: Value, dtype: type, shape: Sequence[int | str]) -> None:
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(_described(name, dtype, shape))

    def op(self, kind: str, *operands: Operand, **attributes: Any) -> Value:
        """Adds a node. An array among its operands becomes a constant, and "" leaves an optional operand out."""
        return self.ops(kind, 1, *operands, **attributes)[0]

    def ops(self, kind: str, outputs: int, *operands: Operand, **attributes: Any) -> list[Value]:
        """As `op`, for a node with several outputs."""
        inputs = [operand if isinstance(operand, str) else self.constant(operand) for operand in operands]
        names = [f"{kind}{len(self._nodes)}.{index}" for index in range(outputs)]
        self._nodes.append(helper.make_node(kind, inputs, names, **attributes))
        return names

    def constant(self, array: np.ndarray | np.generic) -> Value:
        name = f"constant{len(self._constants)}"
        self._constants[name] = np.asarray(array, order="C")
        return name

    def matrix(self, weight: np.ndarray, *, sensitive: bool = False) -> Value:
        """A constant of floats with a row for each output. If compact, a weight takes a byte, or two if `sensitive`."""
        if not self.compact:
            return self.constant(floats(weight))
        if sensitive:
            return self.op("Cast", weight.astype(np.float16), to=TensorProto.FLOAT)
        rounded, scale = to_int8(weight)
        # Runtimes fold Cast and Mul into a constant. DequantizeLinear they would run again for every picture.
        return self.op("Mul", self.op("Cast", rounded, to=TensorProto.FLOAT), scale[:, None])

    def model(self) -> ModelProto:
        """With its weights inside, as for a file."""
        return self._model(self._constants, [])

    def without_weights(self) -> tuple[ModelProto, dict[str, np.ndarray]]:
        """A model that takes its large constants as further inputs, and those constants.

        This spares a runtime in the same process several copies of them, and protobuf's limit of 2 GB.
        """
        large = {name: array for name, array in self._constants.items() if array.nbytes >= _LARGE}
        small = {name: array for name, array in self._constants.items() if name not in large}
        return self._model(small, [_described(name, a.dtype.type, a.shape) for name, a in large.items()]), large

    def _model(self, constants: dict[str, np.ndarray], more_inputs: list[ValueInfoProto]) -> ModelProto:
        tensors = [numpy_helper.from_array(array, name) for name, array in constants.items()]
        graph = helper.make_graph(self._nodes, "c2c", self._inputs + more_inputs, self._outputs, tensors)
        # The oldest file format that this opset allows, so that older runtimes read it.
        return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)])


def _described(name: str, dtype: type, shape: Sequence[int | str]) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
