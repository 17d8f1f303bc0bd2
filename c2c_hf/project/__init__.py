"""A folder that holds one classifier, and the wiring of the stages that make it."""

from c2c_hf.project.api import Project

__all__ = ["Project"]
