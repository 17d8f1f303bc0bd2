"""Fitted heads, as plain arrays: what training makes and a saved model holds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from c2c_hf.core.examples import Features


def joined(features: Sequence[Features], *, aligned: bool = False) -> np.ndarray:
    """What a head reads: every backbone's vectors, side by side."""
    parts = [f.aligned if aligned and f.aligned is not None else f.vectors for f in features]
    return parts[0] if len(parts) == 1 else np.hstack(parts)


@dataclass(frozen=True)
class Layers:
    """Linear layers (weight [out, in], bias) with ReLU between them. One layer is an affine head."""

    layers: Sequence[tuple[np.ndarray, np.ndarray]]
    aligned: bool = False  # Reads `Features.aligned` (zero-shot on CLIP).

    def logits(self, features: Sequence[Features]) -> np.ndarray:
        x = joined(features, aligned=self.aligned)
        for index, (weight, bias) in enumerate(self.layers):
            x = (np.maximum(x, 0) if index else x) @ weight.T + bias
        return x
