"""A transformer encoder as OpenVINO operations, on the tokens of one picture or prompt: [1, tokens, width]."""

from dataclasses import dataclass

import numpy as np

from c2c_hf.embed.cpu.engine import Node, floats, integers, op
from c2c_hf.embed.cpu.weights import Tower
from c2c_hf.embed.families import Shape

_NORMED_RANGE = 4.5  # Standard deviations.


@dataclass(frozen=True)
class Encoder:
    weights: Tower
    shape: Shape

    def layers(self, x: Node, *, causal: bool = False) -> Node:
        turn = self.weights.get("rotation")
        if turn is not None:
            x = op.matmul(x, floats(turn), False, False)
        for index in range(self.shape.depth):
            x = self.mlp(op.add(self._attention(x, index, causal), x), index)
        return x if turn is None else op.matmul(x, floats(turn), False, True)

    def norm(self, x: Node, name: str | None = None) -> Node:
        x = op.mvn(x, integers(-1), True, self.shape.epsilon, "inside_sqrt")
        if name is None:
            return x
        return op.add(op.multiply(x, floats(self.weights[f"{name}.weight"])), floats(self.weights[f"{name}.bias"]))

    def linear(self, x: Node, name: str, *, normed: bool = False) -> Node:
        weight = self.weights[f"{name}.weight"]
        if weight.dtype != np.int8:
            y = op.matmul(x, floats(weight), False, True)
        else:
            # OpenVINO turns a product of a FakeQuantize and scaled integers into an int8 kernel.
            scaled = op.multiply(op.convert(op.constant(weight), "f32"), floats(self.weights[f"{name}.scale"]))
            if normed:
                y = op.matmul(_to_bytes(x, _NORMED_RANGE), scaled, False, True)
            else:
                peak = op.maximum(op.reduce_max(op.abs(x), integers(-1), True), floats(1e-6))
                y = op.multiply(op.matmul(_to_bytes(op.divide(x, peak), 1.0), scaled, False, True), peak)
        bias = self.weights.get(f"{name}.bias")
        return y if bias is None else op.add(y, floats(bias))

    def mlp(self, x: Node, index: int) -> Node:
        hidden = self.linear(self.norm(x), f"{index}.up", normed=True)
        if self.shape.activation == "quick_gelu":
            hidden = op.swish(hidden, floats(1.702))
        else:
            hidden = op.gelu(hidden, "erf" if self.shape.activation == "gelu" else "tanh")
        return op.add(self.linear(hidden, f"{index}.down"), x)

    def _attention(self, x: Node, index: int, causal: bool) -> Node:
        normed, swap = self.norm(x), integers(0, 2, 1, 3)
        parts = (self.linear(normed, f"{index}.{part}", normed=True) for part in ("query", "key", "value"))
        query, key, value = (
            op.transpose(op.reshape(p, integers(0, 0, self.shape.heads, -1), True), swap) for p in parts
        )
        mixed = op.transpose(op.scaled_dot_product_attention(query, key, value, causal=causal), swap)
        return self.linear(op.reshape(mixed, integers(0, 0, -1), True), f"{index}.out")


def _to_bytes(x: Node, limit: float) -> Node:
    low, high = floats(-limit * 128 / 127), floats(limit)
    return op.fake_quantize(x, low, high, low, high, 256)
