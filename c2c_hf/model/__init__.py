"""A trained classifier as a folder: saving it, and answering with it."""

from c2c_hf.model.classifier import Classifier
from c2c_hf.model.folder import Manifest, save_model

__all__ = ["Classifier", "Manifest", "save_model"]
