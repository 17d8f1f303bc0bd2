"""A transformer encoder as OpenVINO operations, on the tokens of one picture or prompt: [1, tokens, width]."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from c2c_hf.embed.architectures import Shape
from c2c_hf.embed.cpu.engine import Node, floats, int8_product, integers, op
from c2c_hf.embed.cpu.merging import attention_bias, merge
from c2c_hf.embed.cpu.weights import Tower

_NORMED_RANGE = 4.5  # Standard deviations.


@dataclass(frozen=True)
class Encoder:
    weights: Tower
    shape: Shape

    def layers(self, x: Node, *, causal: bool = False, merges: Mapping[int, int] = {}) -> tuple[Node, Node | None]:
        """The last tokens and, if some were merged, how many patches each stands for."""
        turn, sizes = self.weights.get("rotation"), None
        if turn is not None:
            x = op.matmul(x, floats(turn), False, False)
        for index in range(self.shape.depth):
            normed = self.norm(x)
            query, key, value = (
                self.linear(normed, f"{index}.{part}", normed=True) for part in ("query", "key", "value")
            )
            x = op.add(self.linear(self._attend(query, key, value, sizes, causal), f"{index}.out"), x)
            if index in merges:
                x, sizes = merge(x, key, sizes, merges[index])
            x = self.mlp(x, index)
        return x if turn is None else op.matmul(x, floats(turn), False, True), sizes

    def norm(self, x: Node, name: str | None = None) -> Node:
        x = op.mvn(x, integers(-1), True, self.shape.epsilon, "inside_sqrt")
        if name is None:
            return x
        return op.add(op.multiply(x, floats(self.weights[f"{name}.weight"])), floats(self.weights[f"{name}.bias"]))

    def linear(self, x: Node, name: str, *, normed: bool = False) -> Node:
        weight = self.weights[f"{name}.weight"]
        if weight.dtype != np.int8:
            y = op.matmul(x, floats(weight), False, True)
        elif normed:
            y = int8_product(x, _NORMED_RANGE, weight, self.weights[f"{name}.scale"])
        else:
            peak = op.maximum(op.reduce_max(op.abs(x), integers(-1), True), floats(1e-6))
            y = op.multiply(int8_product(op.divide(x, peak), 1.0, weight, self.weights[f"{name}.scale"]), peak)
        bias = self.weights.get(f"{name}.bias")
        return y if bias is None else op.add(y, floats(bias))

    def mlp(self, x: Node, index: int) -> Node:
        hidden = self.linear(self.norm(x), f"{index}.up", normed=True)
        if self.shape.activation == "quick_gelu":
            hidden = op.swish(hidden, floats(1.702))
        else:
            hidden = op.gelu(hidden, "erf" if self.shape.activation == "gelu" else "tanh")
        return op.add(self.linear(hidden, f"{index}.down"), x)

    def _attend(self, query: Node, key: Node, value: Node, sizes: Node | None, causal: bool) -> Node:
        swap, by_head = integers(0, 2, 1, 3), integers(0, 0, self.shape.heads, -1)
        inputs = [op.transpose(op.reshape(part, by_head, True), swap) for part in (query, key, value)]
        if sizes is not None:
            inputs.append(op.unsqueeze(attention_bias(sizes), integers(0)))
        mixed = op.scaled_dot_product_attention(*inputs, causal=causal)
        return op.reshape(op.transpose(mixed, swap), integers(0, 0, -1), True)
