"""Links-only datasets, cards and the Hub. Takes plain data, and knows nothing of projects."""

from c2c_hf.publish.cards import model_card
from c2c_hf.publish.dataset import Exported, export

__all__ = ["Exported", "export", "model_card"]
