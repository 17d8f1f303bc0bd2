"""From weighted examples to a head. Only the modules of the training loop import torch, and only when it runs."""
