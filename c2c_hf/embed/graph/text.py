"""From a prompt's tokens to its embedding. The token table, most of SigLIP 2's bytes, is read a row at a time."""

from collections.abc import Sequence

import numpy as np
from safetensors import safe_open

from c2c_hf.embed.architectures import Shape
from c2c_hf.embed.checkpoint import Checkpoint
from c2c_hf.embed.graph.builder import Graph
from c2c_hf.embed.graph.layers import Encoder
from c2c_hf.embed.graph.runtimes import on_onnxruntime
from c2c_hf.embed.graph.weights import tower
from c2c_hf.embed.storage import tensor_names

_TABLE = "text_model.embeddings.token_embedding.weight"


class TextRuntime:
    def __init__(self, checkpoint: Checkpoint) -> None:
        shape = Shape.of(checkpoint.config, "text")
        weights = tower(checkpoint.tensors(lambda name: name.startswith("text_") and name != _TABLE), shape)
        self._shard = next(shard for shard in checkpoint.shards if _TABLE in tensor_names(shard))
        self._positions = weights["embeddings.position_embedding.weight"]
        self._causal = shape.family == "clip"
        self._end = (checkpoint.config.get("text_config") or {}).get("eos_token_id", 2)
        self.length = len(self._positions)

        graph = Graph()
        encoder = Encoder(graph, weights, shape)
        tokens = graph.input("tokens", np.float32, [self.length, shape.width])
        x = encoder.layers(tokens, self.length, causal=self._causal)[0]
        x = graph.op("Gather", x, graph.input("pooled", np.int64, [1]))
        x = encoder.linear(encoder.norm(x, "final_layer_norm"), "text_projection" if self._causal else "head")
        graph.output("embedding", x, np.float32, [1, "width"])
        # Prompts are few, and an error in one moves a whole class, so they get full precision.
        self._run = on_onnxruntime(graph)

    def run(self, ids: Sequence[int]) -> np.ndarray:
        with safe_open(self._shard, "numpy") as file:
            table = file.get_slice(_TABLE)
            tokens = np.concatenate([table[token : token + 1] for token in ids]).astype(np.float32)
        # SigLIP pools the last position and CLIP the end token. Old CLIP configs call that 2, and mean the highest.
        end = max(ids) if self._end == 2 else self._end
        pooled = ids.index(end) if self._causal else self.length - 1
        return self._run(tokens + self._positions, np.array([pooled], np.int64))
