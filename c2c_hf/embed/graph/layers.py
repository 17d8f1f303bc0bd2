"""A transformer encoder as ONNX nodes, on the tokens of one picture or prompt: [tokens, width]."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from c2c_hf.embed.architectures import Shape
from c2c_hf.embed.graph.builder import Graph, Operand, Value, floats, integers
from c2c_hf.embed.graph.merging import attention_bias, merge
from c2c_hf.embed.graph.weights import Tower

_NORMED_RANGE = 4.5  # Standard deviations.


@dataclass(frozen=True)
class Encoder:
    graph: Graph
    weights: Tower
    shape: Shape

    def layers(
        self, x: Value, count: int, *, causal: bool = False, merges: Mapping[int, int] = {}
    ) -> tuple[Value, Value | None]:
        """From `count` tokens: the last tokens and, if some were merged, how many patches each stands for."""
        graph, sizes = self.graph, None
        bias: Operand | None = np.triu(np.full((count, count), -1e9, np.float32), 1) if causal else None
        for index in range(self.shape.depth):
            normed = self.norm(x)
            query, key, value = (
                self.linear(normed, f"{index}.{part}", normed=True) for part in ("query", "key", "value")
            )
            x = graph.op("Add", self.linear(self._attend(query, key, value, bias), f"{index}.out"), x)
            if index in merges:
                x, sizes = merge(graph, x, key, sizes, count, merges[index])
                count, bias = count - merges[index], attention_bias(graph, sizes)
            x = self.mlp(x, index)
        return x, sizes

    def norm(self, x: Value, name: str | None = None) -> Value:
        """Without a name it has no scale or bias, because those were folded into the products that follow."""
        affine = [self.weights[f"{name}.{part}"] for part in ("weight", "bias")] if name else []
        return self.graph.op(
            "LayerNormalization", x, *(affine or [np.ones(self.shape.width, np.float32)]), epsilon=self.shape.epsilon
        )

    def product(self, x: Value, weight: np.ndarray, *, sensitive: bool = True) -> Value:
        """x times the transpose of `weight`, in floats."""
        return self.graph.op("Gemm", x, self.graph.matrix(weight, sensitive=sensitive), transB=1)

    def linear(self, x: Value, name: str, *, normed: bool = False) -> Value:
        graph, weight = self.graph, self.weights[f"{name}.weight"]
        if weight.dtype != np.int8:
            y = self.product(x, weight, sensitive=self.shape.family == "siglip" and name.startswith("0."))
        elif normed:
            y = self._int8_product(x, _NORMED_RANGE, name)
        else:
            peak = graph.op("Max", graph.op("ReduceMax", graph.op("Abs", x), integers(-1)), floats(1e-6))
            y = graph.op("Mul", self._int8_product(graph.op("Div", x, peak), 1.0, name), peak)
        bias = self.weights.get(f"{name}.bias")
        return y if bias is None else graph.op("Add", y, bias)

    def mlp(self, x: Value, index: int) -> Value:
        graph, hidden = self.graph, self.linear(self.norm(x), f"{index}.up", normed=True)
        if self.shape.activation == "quick_gelu":
            hidden = graph.op("Mul", hidden, graph.op("Sigmoid", graph.op("Mul", hidden, floats(1.702))))
        else:
            hidden = graph.op("Gelu", hidden, approximate="none" if self.shape.activation == "gelu" else "tanh")
        return graph.op("Add", self.linear(hidden, f"{index}.down"), x)

    def _int8_product(self, x: Value, limit: float, name: str) -> Value:
        """For an `x` within `limit` of zero. Each runtime makes these four nodes a rounding and one int8 kernel."""
        graph, zero = self.graph, np.uint8(128) if self.graph.unsigned else np.int8(0)
        step = floats(limit / 127), zero
        rounded = graph.op("DequantizeLinear", graph.op("QuantizeLinear", x, *step), *step)
        weight, scale = self.weights[f"{name}.weight"], self.weights[f"{name}.scale"]
        weight = weight.view(np.uint8) + zero if graph.unsigned else weight
        expanded = graph.op("DequantizeLinear", weight, scale, np.full(len(scale), zero), axis=0)
        return graph.op("Gemm", rounded, expanded, transB=1)

    def _attend(self, query: Value, key: Value, value: Value, bias: Operand | None) -> Value:
        graph, depth = self.graph, self.shape.width // self.shape.heads

        def by_head(x: Value, order: list[int]) -> Value:
            return graph.op("Transpose", graph.op("Reshape", x, integers(1, -1, self.shape.heads, depth)), perm=order)

        scores = graph.op("MatMul", by_head(query, [0, 2, 1, 3]), by_head(key, [0, 2, 3, 1]))
        scores = graph.op("Mul", scores, floats(depth**-0.5))
        scores = scores if bias is None else graph.op("Add", scores, bias)
        mixed = graph.op("MatMul", graph.op("Softmax", scores), by_head(value, [0, 2, 1, 3]))
        return graph.op("Reshape", graph.op("Transpose", mixed, perm=[0, 2, 1, 3]), integers(-1, self.shape.width))
