"""The one small file that describes every kind of model."""

from dataclasses import asdict, dataclass
from pathlib import Path

from c2c_hf.core.files import write_json
from c2c_hf.core.messages import C2CError
from c2c_hf.embed.storage import load_settings

MANIFEST = "c2c.json"
PREDICTOR = "predictor.safetensors"
NOVELTY = "novelty.safetensors"
FORMAT = 1


@dataclass(frozen=True)
class Manifest:
    labels: list[str]
    backbones: list[str]  # Hub ids, or the last part of a folder's path. For people: the weights are in the model.
    stock: bool  # Loads in `pipeline("image-classification")`.
    novelty: bool  # Can answer "none of these".

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        if not (folder / MANIFEST).exists():
            raise C2CError(f"{folder} holds no model of ours: it has no {MANIFEST}. Make one with `c2c learn`.")
        fields = load_settings(folder / MANIFEST)
        if fields.get("format") != FORMAT:
            raise C2CError(f"The model in {folder} has format {fields.get('format')}, not {FORMAT}. Upgrade c2c-hf.")
        lists = [fields.get("labels"), fields.get("backbones")]
        if not all(isinstance(names, list) and names and all(isinstance(n, str) for n in names) for names in lists):
            raise C2CError(f"{folder / MANIFEST} is damaged. Download or make the model again.")
        return cls(fields["labels"], fields["backbones"], bool(fields.get("stock")), bool(fields.get("novelty")))

    def write(self, folder: Path) -> None:
        write_json(folder / MANIFEST, {"format": FORMAT, **asdict(self)})

    def body_folders(self, folder: Path) -> list[Path]:
        """Only a stock model has one at the top, so the stock pipeline cannot load another with an untrained head."""
        return [folder] if self.stock else [folder / f"backbone-{index}" for index in range(len(self.backbones))]
