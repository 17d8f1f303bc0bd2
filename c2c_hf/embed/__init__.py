"""Pictures and prompts to vectors, as fast as this machine allows, and never twice."""

from c2c_hf.embed.backbone import Backbone
from c2c_hf.embed.cache import forget

__all__ = ["Backbone", "forget"]
