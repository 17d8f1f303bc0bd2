"""Backbones as torch modules: for GPUs, for fine-tuning, and for architectures that only transformers knows."""

import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image
from safetensors import SafetensorError

from c2c_hf.core.files import ON_WINDOWS
from c2c_hf.core.messages import C2CError
from c2c_hf.embed.architectures import FOLDED, UNCROPPED_TIMM, Preprocessing, trim
from c2c_hf.embed.checkpoint import Checkpoint
from c2c_hf.embed.encoder import WEIGHTS, VisionEncoder
from c2c_hf.embed.storage import load_tensors, writing

_PROBE = Image.radial_gradient("L").convert("RGB")
_CROP_SHARE = 0.875  # The usual share of the shorter side that a processor keeps.


def load_network(encoder: VisionEncoder, labels: int = 2) -> Any:
    """The stock classifier with a new last layer, or the bare model where there is no classifier."""
    return encoder.read(lambda folder: _load(folder, labels if encoder.head else None)[0])


def last_layer(network: Any) -> Any:
    return [module for module in network.modules() if isinstance(module, torch.nn.Linear)][-1]


def load_processor(folder: Path, settings: Mapping[str, Any]) -> Callable[[Image.Image], np.ndarray]:
    if preprocessing := Preprocessing.of(settings):
        return preprocessing.normalised
    with _loading(folder):
        processor = transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    is_timm = not settings
    squashes = processor.data_config["crop_mode"] == "squash" if is_timm else "height" in str(settings.get("size"))
    return lambda image: processor(image if squashes else trim(image), return_tensors="pt")["pixel_values"][0].numpy()


def features_of(network: Any, pixels: Any, *, has_head: bool) -> Any:
    """What the last layer is given, whatever the architecture's pooling."""
    if not has_head:
        output = network(pixel_values=pixels)
        pooled = getattr(output, "pooler_output", None)
        if pooled is not None:
            return pooled.flatten(1)
        tokens = output.last_hidden_state
        return tokens.mean(1) if tokens.ndim == 3 else tokens.mean((2, 3))
    seen = []
    with last_layer(network).register_forward_pre_hook(lambda module, inputs: seen.append(inputs[0])):
        network(pixel_values=pixels)
    return seen[0].flatten(1)


def convert_with_torch(checkpoint: Checkpoint, folder: Path) -> VisionEncoder:
    source = checkpoint.folder
    with _loading(source):
        config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
        has_head = type(config) in transformers.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING
    pixels = torch.tensor(load_processor(source, checkpoint.processor)(_PROBE)[None])
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)  # A layer that the checkpoint lacks must come out the same each time.
        network, missing = _load(source, 2 if has_head else None)
        if 2 * len(missing) > len(network.state_dict()):
            raise C2CError(f"The weights in {source} do not fit its config.json. Download or save the model again.")
        try:
            if has_head and not _ends_in_a_linear_layer(network, pixels):
                network, has_head = _load(source, None)[0], False
            with torch.inference_mode():
                width = features_of(network, pixels, has_head=has_head).shape[1]
        except (TypeError, ValueError, AttributeError, IndexError, RuntimeError) as error:
            raise C2CError(
                f"A {config.model_type} model does not turn one picture into one vector. Choose another backbone."
            ) from error
    if "pretrained_cfg" in checkpoint.config and not checkpoint.crop:
        network.config.pretrained_cfg |= UNCROPPED_TIMM
    size = round(max(pixels.shape[2:]) / _CROP_SHARE)
    return write_network(network, folder, checkpoint.processor, has_head=has_head, width=width, size=size)


def write_network(
    network: Any, folder: Path, processor: Mapping[str, Any], *, has_head: bool, **facts: int
) -> VisionEncoder:
    # Tensors have other names on disk than in memory, and only `save_pretrained` knows them.
    with tempfile.TemporaryDirectory(dir=folder) as scratch, _quietly():
        with writing(folder):
            network.save_pretrained(scratch)
        saved = Checkpoint(Path(scratch))
        tensors = {name: array for shard in saved.shards for name, array in load_tensors(shard).items()}
        config = {key: value for key, value in saved.config.items() if key != FOLDED}  # Tuning moves that layer too.
    head = None
    if has_head:
        weight = last_layer(network).weight.detach().numpy()
        found = (name for name, array in tensors.items() if np.array_equal(array, weight, equal_nan=True))
        head = next(found).removesuffix(".weight")
        tensors = {name: array for name, array in tensors.items() if name not in (f"{head}.weight", f"{head}.bias")}
    return VisionEncoder.write(folder, config, processor, tensors, head=head, **facts)


@torch.inference_mode()
def _ends_in_a_linear_layer(network: Any, pixels: Any) -> bool:
    """Some classifiers end in a convolution, or pool after their last layer, and cannot take our head."""
    if not any(isinstance(module, torch.nn.Linear) for module in network.modules()):
        return False
    layer, features = last_layer(network), features_of(network, pixels, has_head=True)
    logits = network(pixel_values=pixels).logits
    fits = layer.bias is not None and layer.weight.shape == (logits.shape[1], features.shape[1])
    return fits and torch.allclose(layer(features), logits, atol=1e-5)


def _load(folder: Path, labels: int | None) -> tuple[Any, list[str]]:
    auto = transformers.AutoModelForImageClassification if labels else transformers.AutoModel
    with _loading(folder):
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        if labels:
            # With no architecture named, DeiT gets its plain classifier and not the one that averages two heads.
            config.num_labels, config.architectures = labels, None
        (getattr(config, "model_args", None) or {}).pop("num_classes", None)  # timm's wrapper would pass it twice.
        network, report = auto.from_pretrained(
            folder,
            config=config,
            dtype=torch.float32,
            use_safetensors=True,
            disable_mmap=ON_WINDOWS or None,  # There, a mapped file keeps its model from being replaced.
            trust_remote_code=False,
            ignore_mismatched_sizes=bool(labels),
            output_loading_info=True,
        )
    return network.eval(), [*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])]


@contextmanager
def _loading(folder: Path) -> Iterator[None]:
    """With transformers' errors as one line."""
    try:
        with _quietly():
            yield
    except (ImportError, OSError, ValueError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0][:200]
        if isinstance(error, ImportError) and "timm" in str(error).lower():
            raise C2CError("A timm backbone needs an extra: pip install 'c2c-hf[timm]'.") from error
        raise C2CError(f"transformers cannot use {folder} as an image backbone: {cause}") from error


@contextmanager
def _quietly() -> Iterator[None]:
    """Without transformers' progress bars, and its report that the new head is untrained."""
    logging = transformers.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_PROJECTION = "visual_projection.weight"


class TorchRuntime:
    def __init__(self, encoder: VisionEncoder, device: str, precision: str) -> None:
        self._device, self._dtype, self._has_head = device, _DTYPES[precision], encoder.head is not None
        # Kernels are chosen by shape, so a fixed batch keeps a picture's features independent of its company.
        self.batch = 1 if device == "cpu" else 64
        self._network = load_network(encoder).to(device, self._dtype, memory_format=torch.channels_last)
        self._lock = threading.Lock()
        # Bytes are a quarter of the copying, and leave the arithmetic to the device.
        self._bytes = Preprocessing.of(encoder.processor)
        self._prepare = (
            self._bytes.pixels
            if self._bytes
            else encoder.read(lambda folder: load_processor(folder, encoder.processor))
        )
        self._aligned: list[torch.Tensor] = []
        if found := encoder.read(lambda folder: load_tensors(folder / WEIGHTS, _PROJECTION.__eq__)):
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
