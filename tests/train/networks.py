"""The smallest network that fine-tuning can take: it tells colours apart."""

from types import SimpleNamespace

import numpy as np
from torch import nn


class Colours(nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(3, 16, 3), nn.Tanh(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.classifier = nn.Linear(16, classes)

    def forward(self, pixel_values):
        return SimpleNamespace(logits=self.classifier(self.body(pixel_values)))


def colour_network(classes):
    return Colours(classes), _preprocess


def _preprocess(images):
    return np.float32([np.asarray(image.resize((8, 8))).transpose(2, 0, 1) for image in images]) / 32 - 3
