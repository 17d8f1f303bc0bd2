"""Pictures and prompts to vectors, as fast as this machine allows, and never twice."""

from c2c_hf.embed.backbone import DEFAULT_BACKBONE, Backbone
from c2c_hf.embed.cache import forget

__all__ = ["DEFAULT_BACKBONE", "Backbone", "forget"]
