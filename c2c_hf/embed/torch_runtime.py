"""Any backbone on any device, through torch."""

import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from c2c_hf.core.messages import C2CError
from c2c_hf.embed.body import WEIGHTS, Body
from c2c_hf.embed.networks import features_of, load_network, load_processor
from c2c_hf.embed.preprocess import Preprocessing
from c2c_hf.embed.storage import load_tensors

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_PROJECTION = "visual_projection.weight"


class TorchRuntime:
    def __init__(self, body: Body, device: str, precision: str) -> None:
        self._device, self._dtype, self._has_head = device, _DTYPES[precision], body.head is not None
        # Kernels are chosen by shape, so a fixed batch keeps a picture's features independent of its company.
        self.batch = 1 if device == "cpu" else 64
        self._network = load_network(body).to(device, self._dtype, memory_format=torch.channels_last)
        self._lock = threading.Lock()
        # Bytes are a quarter of the copying, and leave the arithmetic to the device.
        self._bytes = Preprocessing.of(body.processor)
        self._prepare = self._bytes.pixels if self._bytes else load_processor(body.folder, body.processor)
        self._aligned: list[torch.Tensor] = []
        if found := load_tensors(body.folder / WEIGHTS, _PROJECTION.__eq__):
            projection = torch.tensor(found[_PROJECTION], device=device)
            self._network.vision_model.register_forward_hook(
                lambda module, inputs, output: self._aligned.append(output.pooler_output.float() @ projection.T)
            )

    def start(self, image: Image.Image) -> np.ndarray:
        return self._prepare(image)

    def finish(self, started: Sequence[np.ndarray]) -> np.ndarray:
        with self._lock, torch.inference_mode():
            while True:
                try:
                    parts = [started[first : first + self.batch] for first in range(0, len(started), self.batch)]
                    return np.concatenate([self._run(part) for part in parts])
                except RuntimeError as error:
                    if "out of memory" not in str(error):  # Apple's backend has no error class for it.
                        raise
                    if self.batch == 1:
                        raise C2CError(f"The backbone does not fit on {self._device}. Choose a smaller one.") from error
                    self.batch //= 2

    def _run(self, started: Sequence[np.ndarray]) -> np.ndarray:
        padded = np.stack([*started, *[started[0]] * (self.batch - len(started))])
        pixels = torch.from_numpy(padded).to(self._device)
        if self._bytes:
            mean, deviation = torch.tensor([self._bytes.mean, self._bytes.deviation], dtype=torch.float32).to(
                pixels.device
            )
            pixels = ((pixels - mean) / deviation).permute(0, 3, 1, 2)
        self._aligned.clear()
        vectors = features_of(self._network, pixels.to(self._dtype), has_head=self._has_head)
        return torch.cat([vectors.float(), *self._aligned], dim=1)[: len(started)].cpu().numpy()


class TorchText:
    """The text tower, where there is no OpenVINO."""

    def __init__(self, folder: Path) -> None:
        from transformers import AutoModel

        self._model = AutoModel.from_pretrained(folder, dtype=torch.float32, use_safetensors=True).eval()
        self.length = self._model.config.text_config.max_position_embeddings

    def run(self, ids: Sequence[int]) -> np.ndarray:
        with torch.inference_mode():
            return self._model.get_text_features(input_ids=torch.tensor([ids])).pooler_output.numpy()
