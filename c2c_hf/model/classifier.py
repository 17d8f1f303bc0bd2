"""Answering with a saved model of any kind."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NotRequired, TypedDict, TypeVar

import numpy as np

from c2c_hf.core.examples import Features
from c2c_hf.core.files import folder_exists, read_folder
from c2c_hf.core.messages import C2CError, Progress, counted, listed, silent
from c2c_hf.core.notebook import shown_progress
from c2c_hf.core.pictures import Picture
from c2c_hf.core.predictors import Layers, Predictor, from_arrays
from c2c_hf.core.vectors import softmax
from c2c_hf.embed import Backbone
from c2c_hf.embed.checkpoint import locate
from c2c_hf.embed.encoder import Replaced, VisionEncoder
from c2c_hf.embed.storage import load_tensors
from c2c_hf.model import first_look
from c2c_hf.model.folder import NOVELTY, PREDICTOR, Manifest, loads_in_stock_pipeline, read_stock_head
from c2c_hf.model.inputs import Chunk, Inputs, expand, in_chunks
from c2c_hf.stats.ood import STRICTEST, STRICTNESS, OodDetector

T = TypeVar("T")

NONE_OF_THESE = "none of these"
_CLOSE_CALL = 0.3  # In logits: twice the largest error seen from bf16.


class Score(TypedDict):
    """A label and its probability."""

    label: str
    score: float


class Prediction(TypedDict):
    """The answer for one picture.

    Keys:
        image: Its path or URL, or "image N" for the Nth input if that has no name.
        label: The likeliest label, "none of these" if that was asked for and applies, or None if it was unreadable.
        score: The label's probability, or None if it was unreadable. For "none of these" it is no probability, but
            runs from 0.5 for a picture at the border to 1 for one far beyond it.
        unsure: Whether the label is a class whose score is below `min_score`. Absent if none was given.
        top: The likeliest labels, best first. Absent if it was unreadable.
        error: Why it could not be read. Absent otherwise.
    """

    image: str
    label: str | None
    score: float | None
    unsure: NotRequired[bool]
    top: NotRequired[list[Score]]
    error: NotRequired[str]


@dataclass(frozen=True)
class Question:
    """What is asked about each picture. The fields are arguments of `Classifier.predict`."""

    top: int = 1
    strictness: float | None = 0  # None is the default one, for a model that has a detector.
    min_score: float | None = None

    def __post_init__(self) -> None:
        if self.top < 1:
            raise C2CError(f"top is how many labels to give: 1 or more, not {self.top}.")
        if not 0 <= (self.strictness or 0) <= STRICTEST:
            raise C2CError(f"The strictness runs from 0 to {STRICTEST}, and cannot be {self.strictness:g}.")
        if self.min_score is not None and not 0 <= self.min_score <= 1:
            raise C2CError(f"The least score runs from 0 to 1, such as 0.8, and cannot be {self.min_score:g}.")

    @classmethod
    def of(cls, top: int, none_of_these: bool, strictness: float | None, min_score: float | None) -> "Question":
        """An unrelated picture can have any score, so a `min_score` also asks for "none of these"."""
        if strictness is None and (none_of_these or min_score is None):
            strictness = STRICTNESS * none_of_these
        return cls(top, strictness, min_score)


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
        features = self.features(pictures, cache, progress=progress, failures=failures)
        return self._scores_of_readable(features, pictures, cache, failures or ())

    def predict(
        self,
        images: Inputs,
        *,
        top: int = 1,
        none_of_these: bool = False,
        strictness: float | None = None,
        min_score: float | None = None,
        allow_private_hosts: bool = False,
        progress: Progress | None = None,
    ) -> list[Prediction]:
        """Label pictures. One that cannot be read gets an "error", and does not stop the others.

        Args:
            images: One or several files, folders (searched at any depth), URLs, bytes, PIL images or arrays, or a
                `datasets.Dataset`.
            top: How many of the likeliest labels to list under "top".
            none_of_these: Give the label "none of these" to a picture that is unlike every class.
            strictness: How readily to give that label, from 0 (never) to 5. It overrules `none_of_these`, which is 3.
            min_score: Mark an answer "unsure" if its score is below this. It also turns `none_of_these` on.
            allow_private_hosts: Also fetch URLs on this machine or its private network.
            progress: Called with a stage's name, the number done and the total. By default a notebook shows a bar.

        Returns:
            A `Prediction` for each picture, in the order given. All come from one version of the model.
        """
        question, named = Question.of(top, none_of_these, strictness, min_score), list(expand(images))
        report = progress or shown_progress()

        def predict_all(model: Classifier) -> list[Prediction]:
            model.check(question)
            rows: list[Prediction] = []

            def within_chunk(stage: str, done: int, total: int) -> None:
                report("predict", len(rows) + done, len(named))

            for chunk in in_chunks(named, allow_private_hosts=allow_private_hosts):
                rows.extend(model.answer(chunk, question, within_chunk))
                report("predict", len(rows), len(named))
            return rows

        return self.with_one_version(predict_all)

    def with_one_version(self, job: Callable[["Classifier"], T]) -> T:
        """Run `job` on this model. If its weights were replaced before they were read, start again on the new one."""
        model = self
        while True:
            try:
                return job(model)
            except Replaced:
                model = self.from_pretrained(self.backbones[0].encoder.root)

    def check(self, question: Question) -> None:
        """Raise a `C2CError` if this model cannot answer it."""
        if question.strictness and self.novelty is None:
            raise C2CError(f'This model cannot answer "{NONE_OF_THESE}". Learn it with a head other than finetune.')

    def answer(self, chunk: Chunk, question: Question, progress: Progress = silent) -> list[Prediction]:
        """One step of `predict`, on pictures that are loaded already."""
        failures: dict[str, str] = {}
        pictures = [item for _, item in chunk if isinstance(item, Picture)]
        strictness = STRICTNESS if question.strictness is None else question.strictness
        labels_only = not strictness and question.min_score is None  # Int8 moves pictures across those thresholds.
        if labels_only and first_look.is_worthwhile(self.backbones, self.head, len(pictures)):
            features = first_look.features_for_labels(self.backbones, self.head, pictures, progress, failures)
        else:
            features = self.features(pictures, progress=progress, failures=failures)
        scores = self._scores_of_readable(features, pictures, None, failures)
        readable = np.flatnonzero(scores.any(axis=1))
        shortfalls = np.zeros(len(pictures))  # In levels of strictness. Above 0, the answer is "none of these".
        if strictness and self.novelty and len(readable):
            shortfalls[readable] = strictness - self.novelty.familiarity([part.take(readable) for part in features])
        rows = {pictures[row].hash: row for row in readable.tolist()}

        def prediction(name: str, item: Picture | str) -> Prediction:
            if isinstance(item, str) or item.hash not in rows:
                error = item if isinstance(item, str) else failures[item.hash]
                return Prediction(image=name, label=None, score=None, error=error)
            own, shortfall = scores[rows[item.hash]], shortfalls[rows[item.hash]]
            order = np.argsort(-own, kind="stable")[: question.top]
            top = [Score(label=self.labels[index], score=float(own[index])) for index in order]
            best = Score(label=NONE_OF_THESE, score=float(1 / (1 + np.exp(-shortfall)))) if shortfall > 0 else top[0]
            row = Prediction(image=name, label=best["label"], score=best["score"], top=top)
            if question.min_score is not None:
                row["unsure"] = best is top[0] and best["score"] < question.min_score
            return row

        return [prediction(name, item) for name, item in chunk]

    def scores_from(self, features: Sequence[Features], pictures: Sequence[Picture], cache: Path | None) -> np.ndarray:
        """`scores`, for a caller that has the `features` of these pictures already."""
        logits = self.head.logits(features)
        if loads_in_stock_pipeline(self.backbones, self.head):
            self._settle_close_calls(logits, pictures, cache)
        return softmax(logits)

    def _scores_of_readable(
        self, features: Sequence[Features], pictures: Sequence[Picture], cache: Path | None, failed: Container[str]
    ) -> np.ndarray:
        readable = np.flatnonzero([picture.hash not in failed for picture in pictures])
        scores = np.zeros((len(pictures), len(self.labels)), np.float32)
        if len(readable):
            taken = [part.take(readable) for part in features]
            scores[readable] = self.scores_from(taken, [pictures[row] for row in readable.tolist()], cache)
        return scores

    def _settle_close_calls(self, logits: np.ndarray, pictures: Sequence[Picture], cache: Path | None) -> None:
        """Half precision could swap two labels that nearly tie, and so part us from the stock pipeline."""
        close = np.flatnonzero(first_look.nearly_tied(logits, _CLOSE_CALL))
        (backbone,) = self.backbones
        if len(close) and backbone.route(exact=True).precision != "fp32":
            precise = replace(backbone, precision="fp32").features(
                [pictures[row] for row in close.tolist()], exact=True, cache=cache
            )
            logits[close] = self.head.logits([precise])
