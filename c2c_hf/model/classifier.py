"""Answering with a saved model of any kind."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from c2c_hf.core.examples import Features
from c2c_hf.core.messages import C2CError, Progress, silent
from c2c_hf.core.pictures import Picture
from c2c_hf.core.predictors import Predictor, from_arrays
from c2c_hf.core.vectors import softmax
from c2c_hf.embed import Backbone
from c2c_hf.embed.checkpoint import locate
from c2c_hf.embed.encoder import VisionEncoder
from c2c_hf.embed.storage import load_tensors
from c2c_hf.model.folder import NOVELTY, PREDICTOR, Manifest, loads_in_stock_pipeline
from c2c_hf.model.inputs import Input, expand, to_picture
from c2c_hf.stats.ood import OodDetector

NONE_OF_THESE = "none of these"
_CLOSE_CALL = 0.3  # In logits: twice the largest error seen from bf16.
_CHUNK = 128  # Pictures from URLs are held in memory, so they go through this many at a time.


@dataclass(frozen=True)
class Classifier:
    labels: list[str]
    backbones: Sequence[Backbone]
    head: Predictor
    novelty: OodDetector | None = None

    @classmethod
    def from_pretrained(cls, name: str | Path) -> "Classifier":
        """From a folder or a Hub id."""
        folder = locate(name, ("*.json", "*.safetensors"))
        manifest = Manifest.read(folder)
        encoders = map(VisionEncoder.load, manifest.encoder_folders(folder))
        backbones = [Backbone(id, encoder) for id, encoder in zip(manifest.backbones, encoders, strict=True)]
        try:
            novelty = OodDetector.from_arrays(load_tensors(folder / NOVELTY)) if manifest.novelty else None
            return cls(manifest.labels, backbones, from_arrays(load_tensors(folder / PREDICTOR)), novelty)
        except KeyError as error:
            raise C2CError(f"The model in {folder} lacks {error}. Download or make it again.") from error

    def features(
        self,
        pictures: Sequence[Picture],
        cache: Path | None = None,
        *,
        progress: Progress = silent,
        failures: dict[str, str] | None = None,
    ) -> list[Features]:
        """What the head reads. Never from int8."""
        return [
            b.features(pictures, exact=True, cache=cache, progress=progress, failures=failures) for b in self.backbones
        ]

    def scores(
        self,
        pictures: Sequence[Picture],
        cache: Path | None = None,
        *,
        progress: Progress = silent,
        failures: dict[str, str] | None = None,
    ) -> np.ndarray:
        """Probabilities, [pictures, labels]. With `failures`, an unreadable picture is noted there and scores zeros."""
        return self._answer(pictures, cache, progress, failures)[0]

    def predict(
        self,
        images: Input | Iterable[Input],
        *,
        top: int = 1,
        none_of_these: bool = False,
        allow_private_hosts: bool = False,
        progress: Progress = silent,
    ) -> list[dict[str, Any]]:
        """A row for each picture among files, folders, URLs and PIL images. One that cannot be read has an "error"."""
        if top < 1:
            raise C2CError(f"top is how many labels to give: 1 or more, not {top}.")
        if none_of_these and self.novelty is None:
            raise C2CError(f'This model cannot answer "{NONE_OF_THESE}". Learn it with a head other than finetune.')

        def load(image: Input) -> Picture | str:
            try:
                return to_picture(image, allow_private_hosts=allow_private_hosts)
            except C2CError as error:
                return getattr(error, "reason", str(error))

        named, rows = list(expand(images)), []
        with ThreadPoolExecutor(4) as pool:
            for first in range(0, len(named), _CHUNK):
                names, chunk = zip(*named[first : first + _CHUNK], strict=True)

                def report(stage: str, done: int, total: int, first: int = first) -> None:
                    progress("predict", first + done, len(named))

                answers = self._predict(list(pool.map(load, chunk)), top, none_of_these, report)
                rows += [{"image": name, **answer} for name, answer in zip(names, answers, strict=True)]
                progress("predict", len(rows), len(named))
        return rows

    def _predict(
        self, loaded: Sequence[Picture | str], top: int, none_of_these: bool, progress: Progress
    ) -> list[dict[str, Any]]:
        failures: dict[str, str] = {}
        pictures = [item for item in loaded if isinstance(item, Picture)]
        scores, features = self._answer(pictures, None, progress, failures)
        answers = {hash: _failed(reason) for hash, reason in failures.items()}
        readable = np.flatnonzero(scores.any(axis=1))
        unknown = np.zeros(len(readable), bool)
        if none_of_these and self.novelty and len(readable):
            unknown = self.novelty.is_unknown([part.take(readable) for part in features])
        for row, is_unknown in zip(readable, unknown, strict=True):
            order = np.argsort(-scores[row], kind="stable")[:top]
            best = [{"label": self.labels[index], "score": float(scores[row, index])} for index in order]
            answers[pictures[row].hash] = {**best[0], **({"label": NONE_OF_THESE} if is_unknown else {}), "top": best}
        return [answers[item.hash] if isinstance(item, Picture) else _failed(item) for item in loaded]

    def _answer(
        self, pictures: Sequence[Picture], cache: Path | None, progress: Progress, failures: dict[str, str] | None
    ) -> tuple[np.ndarray, list[Features]]:
        features = self.features(pictures, cache, progress=progress, failures=failures)
        readable = np.flatnonzero([picture.hash not in (failures or ()) for picture in pictures])
        scores = np.zeros((len(pictures), len(self.labels)), np.float32)
        if len(readable):
            logits = self.head.logits([part.take(readable) for part in features])
            if loads_in_stock_pipeline(self.backbones, self.head):
                self._settle_close_calls(logits, [pictures[row] for row in readable.tolist()], cache)
            scores[readable] = softmax(logits)
        return scores, features

    def _settle_close_calls(self, logits: np.ndarray, pictures: Sequence[Picture], cache: Path | None) -> None:
        """Half precision could swap two labels that nearly tie, and so part us from the stock pipeline."""
        close = np.flatnonzero((logits > logits.max(axis=1, keepdims=True) - _CLOSE_CALL).sum(axis=1) > 1)
        (backbone,) = self.backbones
        if len(close) and backbone.route(exact=True).precision != "fp32":
            precise = replace(backbone, precision="fp32").features(
                [pictures[row] for row in close.tolist()], exact=True, cache=cache
            )
            logits[close] = self.head.logits([precise])


def _failed(reason: str) -> dict[str, Any]:
    return {"label": None, "score": None, "error": reason}
