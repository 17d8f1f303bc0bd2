"""A trained classifier as a folder: saving it, and answering with it."""

from c2c_hf.model.classifier import Classifier, Prediction, Score
from c2c_hf.model.folder import Manifest, is_intact, save_model

__all__ = ["Classifier", "Manifest", "Prediction", "Score", "is_intact", "save_model"]
