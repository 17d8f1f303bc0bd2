"""Token merging (Bolya et al., "Token Merging: Your ViT But Faster"): patches that look alike go on as one token."""

import numpy as np
from onnx import TensorProto

from c2c_hf.embed.graph.builder import Graph, Operand, Value, floats, integers


def merge(graph: Graph, x: Value, keys: Value, sizes: Value | None, total: int, count: int) -> tuple[Value, Value]:
    """Of `total` tokens, average the `count` even ones whose keys are most like an odd token's into that token.

    `sizes` says how many patches each token stands for. Returns the new tokens and their sizes.
    """
    op = graph.op
    sizes = sizes or graph.constant(np.ones((total, 1), np.float32))
    even, odd = np.arange(0, total, 2, dtype=np.int64), np.arange(1, total, 2, dtype=np.int64)
    keys = op("Div", keys, op("Add", op("ReduceL2", keys, integers(1)), floats(1e-6)))
    similarity = op("Gemm", op("Gather", keys, even), op("Gather", keys, odd), transB=1)
    likeness, partner = graph.ops("TopK", 2, similarity, integers(1))
    _, ranked = graph.ops("TopK", 2, op("Reshape", likeness, integers(-1)), integers(len(even)))
    going, staying = graph.ops("Split", 2, ranked, integers(count, len(even) - count))

    # joins[i, j] is 1 where the j-th token that goes has the i-th odd token as its partner.
    partners = op("Reshape", op("Gather", partner, going), integers(1, -1))
    joins = op("Cast", op("Equal", np.arange(len(odd), dtype=np.int64)[:, None], partners), to=TensorProto.FLOAT)
    going, staying = op("Gather", even, going), op("Gather", even, staying)

    def summed(values: Operand) -> Value:
        return op("Add", op("Gather", values, odd), op("MatMul", joins, op("Gather", values, going)))

    def after_those_staying(values: Operand, merged: Value) -> Value:
        return op("Concat", op("Gather", values, staying), merged, axis=0)

    grown = summed(sizes)
    return after_those_staying(x, op("Div", summed(op("Mul", x, sizes)), grown)), after_those_staying(sizes, grown)


def attention_bias(graph: Graph, sizes: Value) -> Value:
    """log(size), added to the scores, makes a token draw the attention that its patches would have."""
    return graph.op("Reshape", graph.op("Log", sizes), integers(1, -1))
