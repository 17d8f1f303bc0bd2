"""Links-only datasets, cards and the Hub. Takes plain data, and knows nothing of projects."""

from c2c_hf.publish.cards import model_card
from c2c_hf.publish.dataset import Exported, export
from c2c_hf.publish.hub import check_push
from c2c_hf.publish.privacy import LinkCounts, SharedLink, count_links
from c2c_hf.publish.reading import SharedLinks, read_links
from c2c_hf.publish.release import Onnx, Pushed, plan_push, push
from c2c_hf.publish.results import push_results

__all__ = [
    "Exported",
    "LinkCounts",
    "Onnx",
    "Pushed",
    "SharedLink",
    "SharedLinks",
    "check_push",
    "count_links",
    "export",
    "model_card",
    "plan_push",
    "push",
    "push_results",
    "read_links",
]
