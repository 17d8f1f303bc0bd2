"""Answering with a saved model of any kind."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NotRequired, TypedDict

import numpy as np

from c2c_hf.core.examples import Features
from c2c_hf.core.files import folder_exists, read_folder
from c2c_hf.core.messages import C2CError, Progress, counted, listed, silent
from c2c_hf.core.pictures import Picture
from c2c_hf.core.predictors import Layers, Predictor, from_arrays
from c2c_hf.core.vectors import softmax
from c2c_hf.embed import Backbone
from c2c_hf.embed.checkpoint import locate
from c2c_hf.embed.encoder import Replaced, VisionEncoder
from c2c_hf.embed.storage import load_tensors
from c2c_hf.model.folder import NOVELTY, PREDICTOR, Manifest, loads_in_stock_pipeline, read_stock_head
from c2c_hf.model.inputs import Input, Inputs, expand, to_picture
from c2c_hf.stats.ood import OodDetector

NONE_OF_THESE = "none of these"
_CLOSE_CALL = 0.3  # In logits: twice the largest error seen from bf16.
_CHUNK = 128  # Pictures from URLs are held in memory, so they go through this many at a time.


class Score(TypedDict):
    """A label and its probability."""

    label: str
    score: float


class Prediction(TypedDict):
    """The answer for one picture.

    Keys:
        image: Its path or URL, or "image N" for the Nth input if that has no name.
        label: The likeliest label, "none of these" if that was asked for and applies, or None if it was unreadable.
        score: The likeliest label's probability, or None if it was unreadable.
        top: The likeliest labels, best first. Absent if it was unreadable.
        error: Why it could not be read. Absent otherwise.
    """

    image: str
    label: str | None
    score: float | None
    top: NotRequired[list[Score]]
    error: NotRequired[str]


@dataclass(frozen=True)
class Classifier:
    """A trained model. Open one with `from_pretrained`. `labels` are in the order of the columns of `scores`."""

    labels: list[str]
    backbones: Sequence[Backbone]
    head: Predictor
    novelty: OodDetector | None = None
    stock_head: Layers | None = None  # What the stock pipeline runs on the first backbone, if that is not `head`.

    def __repr__(self) -> str:
        backbones = listed([backbone.id for backbone in self.backbones])
        return f"<Classifier of {counted(len(self.labels), 'label')} ({listed(self.labels)}) on {backbones}>"

    @classmethod
    def from_pretrained(cls, name: str | Path) -> "Classifier":
        """Open a saved model. If another process is saving it just then, this is the old model or the new one.

        Args:
            name: A model folder, such as `c2c-project/model`, or a Hub id, which may end in `@revision`.

        Raises:
            C2CError: There is no such model, or one of its files is not as it was saved.
        """
        path = Path(name).expanduser()
        root = path.resolve() if str(name) and folder_exists(path) else locate(name, ("*.json", "*.safetensors"))

        def load(folder: Path) -> "Classifier":
            manifest = Manifest.read(folder)
            manifest.verify(folder)
            encoders = [VisionEncoder.load(root, part) for part in manifest.encoder_parts]
            backbones = [Backbone(id, encoder) for id, encoder in zip(manifest.backbones, encoders, strict=True)]
            try:
                novelty = OodDetector.from_arrays(load_tensors(folder / NOVELTY)) if manifest.novelty else None
                stock = read_stock_head(folder, encoders[0]) if manifest.stock and len(encoders) > 1 else None
                return cls(manifest.labels, backbones, from_arrays(load_tensors(folder / PREDICTOR)), novelty, stock)
            except KeyError as error:
                raise C2CError(f"The model in {root} lacks {error}. Download or make it again.") from error

        return read_folder(root, load)

    def as_in_stock_pipeline(self) -> "Classifier | None":
        """The one-backbone model that `transformers.pipeline` runs from this folder, where that is not this model."""
        return Classifier(self.labels, self.backbones[:1], self.stock_head) if self.stock_head else None

    def features(
        self,
        pictures: Sequence[Picture],
        cache: Path | None = None,
        *,
        progress: Progress = silent,
        failures: dict[str, str] | None = None,
    ) -> list[Features]:
        """What the head reads: a `Features` for each backbone, with a row for each picture. Never from int8.

        The arguments are those of `scores`.
        """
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
        """The probability of each label for each picture.

        Args:
            pictures: From `Picture.of`.
            cache: A folder in which to keep their features. It is only read if it cannot be written to.
            progress: Called with a stage's name, the number done and the total.
            failures: If given, an unreadable picture raises nothing: its hash and the reason are put here.

        Returns:
            An array of shape [pictures, labels]. The row of an unreadable picture is zeros.

        Raises:
            C2CError: A picture is unreadable, or the model has been saved with other weights since it was opened.
        """
        return self._answer(pictures, cache, progress, failures)[0]

    def predict(
        self,
        images: Inputs,
        *,
        top: int = 1,
        none_of_these: bool = False,
        allow_private_hosts: bool = False,
        progress: Progress = silent,
    ) -> list[Prediction]:
        """Label pictures. One that cannot be read gets an "error", and does not stop the others.

        Args:
            images: One or several files, folders (searched at any depth), URLs, bytes, PIL images or arrays, or a
                `datasets.Dataset`.
            top: How many of the likeliest labels to list under "top".
            none_of_these: Give the label "none of these" to a picture that is unlike every class.
            allow_private_hosts: Also fetch URLs on this machine or its private network.
            progress: Called with a stage's name, the number done and the total.

        Returns:
            A `Prediction` for each picture, in the order given. All come from one version of the model.
        """
        named = list(expand(images))
        model = self
        while True:
            try:
                return model._predict_all(named, top, none_of_these, allow_private_hosts, progress)
            except Replaced:  # Weights are read at the first picture, and ours are gone: the new model answers.
                model = self.from_pretrained(self.backbones[0].encoder.root)

    def _predict_all(
        self,
        named: Sequence[tuple[str, Input]],
        top: int,
        none_of_these: bool,
        allow_private_hosts: bool,
        progress: Progress,
    ) -> list[Prediction]:
        if top < 1:
            raise C2CError(f"top is how many labels to give: 1 or more, not {top}.")
        if none_of_these and self.novelty is None:
            raise C2CError(f'This model cannot answer "{NONE_OF_THESE}". Learn it with a head other than finetune.')

        def load(image: Input) -> Picture | str:
            try:
                return to_picture(image, allow_private_hosts=allow_private_hosts)
            except C2CError as error:
                return getattr(error, "reason", str(error))

        rows: list[Prediction] = []
        with ThreadPoolExecutor(4) as pool:
            for first in range(0, len(named), _CHUNK):
                names, chunk = zip(*named[first : first + _CHUNK], strict=True)

                def report(stage: str, done: int, total: int, first: int = first) -> None:
                    progress("predict", first + done, len(named))

                rows += self._predict(names, list(pool.map(load, chunk)), top, none_of_these, report)
                progress("predict", len(rows), len(named))
        return rows

    def _predict(
        self, names: Sequence[str], loaded: Sequence[Picture | str], top: int, none_of_these: bool, progress: Progress
    ) -> list[Prediction]:
        failures: dict[str, str] = {}
        pictures = [item for item in loaded if isinstance(item, Picture)]
        scores, features = self._answer(pictures, None, progress, failures)
        readable = np.flatnonzero(scores.any(axis=1))
        unknown = np.zeros(len(readable), bool)
        if none_of_these and self.novelty and len(readable):
            unknown = self.novelty.is_unknown([part.take(readable) for part in features])
        answers: dict[str, tuple[str, list[Score]]] = {}
        for row, is_unknown in zip(readable, unknown, strict=True):
            order = np.argsort(-scores[row], kind="stable")[:top]
            best = [Score(label=self.labels[index], score=float(scores[row, index])) for index in order]
            answers[pictures[row].hash] = NONE_OF_THESE if is_unknown else best[0]["label"], best

        def prediction(name: str, item: Picture | str) -> Prediction:
            if isinstance(item, str) or item.hash not in answers:
                error = item if isinstance(item, str) else failures[item.hash]
                return Prediction(image=name, label=None, score=None, error=error)
            label, best = answers[item.hash]
            return Prediction(image=name, label=label, score=best[0]["score"], top=best)

        return list(map(prediction, names, loaded))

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
