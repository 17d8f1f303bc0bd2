"""A pretrained model as its authors published it: in a folder, or in the Hub's cache."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from c2c_hf.core.messages import C2CError
from c2c_hf.core.network import is_hub_id, stop_telemetry
from c2c_hf.embed.architectures import UNCROPPED_TIMM, uncropped
from c2c_hf.embed.storage import Tensors, key_of, load_settings, load_tensors, reading, stamp

_INDEX = "model.safetensors.index.json"
_FILES = ("*config.json", "tokenizer.json", "tokenizer.model", "backbone.*", _INDEX, "model*.safetensors")


def locate(name: str | Path, patterns: Sequence[str], is_complete: Callable[[Path], bool] | None = None) -> Path:
    """The folder of a path or of a Hub id, which may end in `@revision`. A complete cached copy needs no network."""
    folder = Path(name).expanduser()
    if folder.is_dir() and str(name):
        return folder.resolve()
    repo, _, revision = str(name).partition("@")
    if not (isinstance(name, str) and is_hub_id(repo, bare=True)):
        raise C2CError(f"{str(name)!r} is neither a folder nor a Hub id such as facebook/dinov2-small.")

    from huggingface_hub import snapshot_download, try_to_load_from_cache
    from huggingface_hub.errors import HTTPError

    stop_telemetry()
    try:
        cached = try_to_load_from_cache(repo, "config.json", revision=revision or None)
        if isinstance(cached, str) and is_complete and is_complete(Path(cached).parent):
            return Path(cached).parent
        return Path(snapshot_download(repo, revision=revision or None, allow_patterns=list(patterns)))
    except (OSError, ValueError, HTTPError) as error:
        raise C2CError(
            f"{name} is not a folder, and the Hub did not give it ({type(error).__name__}). "
            "Check the spelling and the network, or run `hf auth login` if it is private."
        ) from error


def _converted_revision(repo: str, snapshot: Path) -> str | None:
    """For an old model with pickled weights, the Hub's own bot offers safetensors in a pull request."""
    for reference in sorted(snapshot.parents[1].glob("refs/refs/pr/*")):
        return f"refs/pr/{reference.name}"

    from huggingface_hub import get_repo_discussions
    from huggingface_hub.errors import HTTPError

    with suppress(OSError, HTTPError):
        for offer in get_repo_discussions(repo, author="SFconvertbot", discussion_type="pull_request"):
            return offer.git_reference
    return None


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    crop: bool = True  # If not, `config` and `processor` are changed so that the model sees the whole picture.

    @classmethod
    def find(cls, name: str | Path, *, crop: bool = True) -> "Checkpoint":
        def fetch(name: str | Path) -> "Checkpoint":
            return cls(locate(name, _FILES, lambda folder: cls(folder).is_complete()), crop)

        found = fetch(name)
        if found.shards or Path(name).expanduser().is_dir() or "@" in str(name):
            return found
        revision = _converted_revision(str(name), found.folder)
        return fetch(f"{name}@{revision}") if revision else found

    def is_complete(self) -> bool:
        """An interrupted download leaves some of the files."""
        reads_text = (self.folder / "tokenizer_config.json").exists()
        has_tokenizer = (self.folder / "tokenizer.json").exists()
        has_weights = bool(self.shards) and all(shard.exists() for shard in self.shards)
        return has_weights and (bool(self.processor) or "pretrained_cfg" in self.config) and has_tokenizer >= reads_text

    @cached_property
    def config(self) -> dict[str, Any]:
        if not (self.folder / "config.json").exists():
            raise C2CError(f"{self.folder} has no config.json. Give a folder that `save_pretrained` wrote.")
        config = load_settings(self.folder / "config.json")
        if "pretrained_cfg" in config and not self.crop:
            config["pretrained_cfg"] |= UNCROPPED_TIMM
        return config

    @cached_property
    def processor(self) -> dict[str, Any]:
        """Empty for a timm model, whose preprocessing is in its config."""
        alone, combined = self.folder / "preprocessor_config.json", self.folder / "processor_config.json"
        settings = load_settings(combined).get("image_processor", {}) if combined.exists() else {}
        settings = settings or (load_settings(alone) if alone.exists() else {})
        if settings and self.config.get("model_type") == "vit" and "feature_extractor_type" not in settings:
            settings = {"image_processor_type": "ViTImageProcessor", **settings}  # The first ViTs name no class.
        settings = {key: value for key, value in settings.items() if key not in ("processor_class", "auto_map")}
        return settings if self.crop else uncropped(self.config, settings)

    @cached_property
    def shards(self) -> list[Path]:
        if (self.folder / "model.safetensors").exists():
            return [self.folder / "model.safetensors"]
        if not (self.folder / _INDEX).exists():
            return []
        names = load_settings(self.folder / _INDEX).get("weight_map", {}).values()
        return [self.folder / Path(name).name for name in sorted(set(names))]

    @cached_property
    def key(self) -> str:
        """Names this state of the files, on this machine."""
        if not self.shards:
            raise C2CError(
                f"{self.folder} has no safetensors weights, and pickles are not loaded. "
                "Name a revision that has them (ID@REVISION), or convert the model with `save_pretrained`."
            )
        with reading(self.folder):
            return key_of(self.config, self.processor, [stamp(shard) for shard in self.shards])

    def tensors(self, wanted: Callable[[str], bool]) -> Tensors:
        found = (load_tensors(shard, wanted) for shard in self.shards)
        return {name: array.astype(np.float32, copy=False) for part in found for name, array in part.items()}
