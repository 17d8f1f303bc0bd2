"""Token merging (Bolya et al., "Token Merging: Your ViT But Faster"): patches that look alike go on as one token."""

import numpy as np

from c2c_hf.embed.cpu.engine import Node, floats, integers, op

# (layers, tokens) of a SigLIP -> how many tokens each layer merges away. Only shapes that were measured are listed.
# Earlier layers are spared: merging there ruins some pictures.
SCHEDULES = {(12, 196): {5: 32, 6: 24, 7: 32, 8: 32, 9: 20}}


def merge(x: Node, keys: Node, sizes: Node | None, count: int) -> tuple[Node, Node]:
    """Average the `count` even tokens whose keys are most like an odd token's into that token.

    `sizes` says how many patches each token stands for. Returns the new tokens and their sizes.
    """
    total = x.shape[1]
    sizes = floats(np.ones((1, total, 1))) if sizes is None else sizes
    even, odd = integers(*range(0, total, 2)), integers(*range(1, total, 2))
    keys = op.normalize_l2(keys, integers(2), 1e-6, "add")
    similarity = op.matmul(_rows(keys, even), _rows(keys, odd), False, True)
    likeness, partner = op.topk(similarity, np.int64(1), 2, "max", "value").outputs()
    ranked = op.topk(op.reshape(likeness, integers(-1), False), np.int64(even.shape[0]), 0, "max", "value").output(1)
    going, staying = op.variadic_split(ranked, integers(0), integers(count, -1)).outputs()

    partners = op.reshape(_rows(partner, going), integers(1, 1, -1), False)
    joins = op.convert(op.equal(op.constant(np.arange(odd.shape[0], dtype=np.int32)[None, :, None]), partners), "f32")

    def summed(values: Node) -> Node:
        return op.add(_rows(values, odd), op.matmul(joins, _rows(_rows(values, even), going), False, False))

    def after_those_staying(values: Node, merged: Node) -> Node:
        return op.concat([_rows(_rows(values, even), staying), merged], 1)

    grown = summed(sizes)
    return after_those_staying(x, op.divide(summed(op.multiply(x, sizes)), grown)), after_those_staying(sizes, grown)


def attention_bias(sizes: Node) -> Node:
    """Makes a token draw the attention that its patches would have."""
    return op.reshape(op.log(sizes), integers(1, 1, -1), False)


def _rows(x: Node, indices: Node) -> Node:
    return op.gather(x, indices, np.int64(1))
