"""A saved model that follows its folder, so that a server takes up a retrained model while it runs."""

import threading
from collections.abc import Callable
from pathlib import Path

from PIL import Image

from c2c_hf.core.files import folder_exists, read_folder
from c2c_hf.core.messages import C2CError, counted
from c2c_hf.core.pictures import UnreadablePicture
from c2c_hf.embed.storage import stamp
from c2c_hf.model import Classifier, Score
from c2c_hf.model.classifier import NONE_OF_THESE, Question
from c2c_hf.server.api import Health


class LiveModel:
    """The request that first finds the folder changed loads the new model. Meanwhile the old one answers the rest."""

    def __init__(
        self,
        name: str | Path,
        *,
        none_of_these: bool = False,
        strictness: float | None = None,
        log: Callable[[str], None],
    ) -> None:
        """`name` is a model folder, or a Hub id, which is read once."""
        path = Path(name).expanduser()
        self._name = path if str(name) and folder_exists(path) else name
        self._strictness, self._log = Question.of(1, none_of_these, strictness, None).strictness, log
        self._loading = threading.Lock()
        self._warning: str | None = None
        self._version = self._version_on_disk()
        self._classifier = self._load()

    def classify(self, picture: bytes, top: int) -> list[Score]:
        (prediction,) = self._current().predict(picture, top=top, strictness=self._strictness)
        if "error" in prediction:
            raise UnreadablePicture(prediction["error"])
        if prediction["label"] == NONE_OF_THESE:
            return [Score(label=NONE_OF_THESE, score=prediction["score"] or 0)]
        return prediction["top"]

    def health(self) -> Health:
        health = Health(labels=self._current().labels)
        if warning := self._warning:
            health["warning"] = warning
        return health

    def _current(self) -> Classifier:
        if self._loading.acquire(blocking=False):
            try:
                self._follow_folder()
            finally:
                self._loading.release()
        return self._classifier

    def _follow_folder(self) -> None:
        if (version := self._version_on_disk()) == self._version:
            return
        self._version = version
        try:
            self._classifier, self._warning = self._load(), None
            self._log(f"Took up the new model, which has {counted(len(self._classifier.labels), 'label')}.")
        except (C2CError, OSError) as error:
            # Clients see this one, so it names no path.
            self._warning = "The model's folder changed and cannot be used, so the earlier model still answers."
            self._log(f"warning: {self._warning} {error}")

    def _load(self) -> Classifier:
        classifier = Classifier.from_pretrained(self._name)
        # Weights are read at the first picture. This also fails if the model cannot answer "none of these".
        classifier.predict(Image.new("RGB", (32, 32)), strictness=self._strictness)
        return classifier

    def _version_on_disk(self) -> dict[Path, tuple[int, int, int]]:
        """Every file counts, so that a model which is copied in file by file is tried again until it is whole."""

        def stamps(folder: Path) -> dict[Path, tuple[int, int, int]]:
            files = (file for file in folder.rglob("*") if file.suffix in (".json", ".safetensors"))
            return {file.relative_to(folder): stamp(file) for file in files}

        try:
            return read_folder(self._name, stamps) if isinstance(self._name, Path) else {}
        except OSError:  # A file went while the folder was being listed.
            return {}
