"""`c2c serve`: a model behind HTTP, answering as the Hub's image-classification task does."""

from c2c_hf.server.api import Limits, Model, build_app
from c2c_hf.server.listening import address_of, listen, server_for
from c2c_hf.server.live import LiveModel

__all__ = ["Limits", "LiveModel", "Model", "address_of", "build_app", "listen", "server_for"]
