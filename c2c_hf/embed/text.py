"""The text side of SigLIP and CLIP. Nothing is loaded until a prompt is new to this machine."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from c2c_hf.core.examples import TextEncoder
from c2c_hf.core.vectors import unit
from c2c_hf.embed.architectures import ACTIVATIONS, Shape, is_native
from c2c_hf.embed.backends import threads
from c2c_hf.embed.cache import VectorCache
from c2c_hf.embed.checkpoint import Checkpoint
from c2c_hf.embed.storage import key_of, load_settings, reading, shared_cache, stamp


def open_text(checkpoint: Checkpoint) -> TextEncoder | None:
    config, tokenizer = checkpoint.config, checkpoint.folder / "tokenizer.json"
    if config.get("model_type") not in ("siglip", "clip") or not tokenizer.exists():
        return None
    if not is_native(config, checkpoint.processor) or Shape.of(config, "text").activation not in ACTIVATIONS:
        return None
    logit = {name: array.item() for name, array in checkpoint.tensors(lambda name: name.startswith("logit_")).items()}
    if "logit_scale" not in logit:
        return None
    encoder = _Encoder(checkpoint, key_of(checkpoint.key, stamp(tokenizer)))
    return TextEncoder(encoder.encode, float(np.exp(logit["logit_scale"])), logit.get("logit_bias", 0.0))


class _Encoder:
    def __init__(self, checkpoint: Checkpoint, key: str) -> None:
        self._checkpoint = checkpoint
        self._key = key
        self._lock = threading.Lock()
        self._embed: Callable[[str], np.ndarray] | None = None

    def encode(self, prompts: Sequence[str]) -> np.ndarray:
        prompts = [prompt.lower() for prompt in prompts]  # Both families were trained on lower case.

        def compute(rows: np.ndarray) -> Iterator[tuple[list[int], np.ndarray]]:
            if len(rows):
                self._embed = self._embed or self._load()
                with ThreadPoolExecutor(threads(), "c2c-text") as pool:
                    for row, vector in zip(rows, pool.map(self._embed, (prompts[row] for row in rows)), strict=True):
                        yield [row], unit(vector)

        with self._lock:
            cache = VectorCache(shared_cache() / "prompts" / self._key)
            return cache.read(prompts, Shape.of(self._checkpoint.config, "text").width, compute)

    def _load(self) -> Callable[[str], np.ndarray]:
        from c2c_hf.embed.graph.text import TextRuntime

        runtime = TextRuntime(self._checkpoint)
        tokenise = load_tokenizer(self._checkpoint.folder, runtime.length)
        return lambda prompt: runtime.run(tokenise(prompt))


def load_tokenizer(folder: Path, length: int) -> Callable[[str], list[int]]:
    """Token ids, cut or padded to `length`."""
    settings = load_settings(folder / "tokenizer_config.json")
    pad = settings.get("pad_token") or "<|endoftext|>"
    pad = pad["content"] if isinstance(pad, dict) else pad
    with reading(folder / "tokenizer.json"):
        # Gemma's vocabulary loads in 0.03 s from its original file, and in 2 s from JSON.
        if settings.get("tokenizer_class") == "GemmaTokenizer" and (folder / "tokenizer.model").exists():
            from sentencepiece import SentencePieceProcessor

            pieces = SentencePieceProcessor(model_proto=(folder / "tokenizer.model").read_bytes())
            start, padding = [pieces.bos_id()] * settings.get("add_bos_token", True), [pieces.piece_to_id(pad)] * length
            return lambda text: [*(start + pieces.encode(text))[: length - 1], pieces.eos_id(), *padding][:length]

        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_buffer((folder / "tokenizer.json").read_bytes())
    tokenizer.enable_truncation(length)
    tokenizer.enable_padding(length=length, pad_id=tokenizer.token_to_id(pad), pad_token=pad)
    return lambda text: tokenizer.encode(text).ids
