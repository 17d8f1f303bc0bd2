"""The default cleaner."""

import numpy as np

from c2c_hf.core.examples import Examples, Verdicts
from c2c_hf.core.gaussian import discriminant, softmax, unit
from c2c_hf.core.predictors import joined
from c2c_hf.core.prompts import class_vectors
from c2c_hf.core.tuning import Tuning


def clean_auto(examples: Examples, tuning: Tuning) -> Verdicts:
    x, labels = unit(joined(examples.features)), examples.labels
    rows = np.arange(len(labels))
    reasons = np.full(len(labels), "", object)
    reasons[np.tril(x @ x.T > 0.99, -1).any(1)] = "duplicate"
    for features in examples.features:
        if features.text:
            names = class_vectors(features.text, examples.names, examples.suffixes)
            match = features.text.scale * (unit(joined([features], aligned=True)) * names[labels]).sum(1)
            reasons[match < np.median(match) - 5] = "off topic"
    reasons[examples.trusted] = ""
    weights = (reasons == "").astype(np.float32)
    scores = np.ones(len(labels), np.float32)
    for _ in range(2):
        for fold in range(5):
            held = rows % 5 == fold
            weight, bias = discriminant(x, labels, weights * ~held, len(examples.names))
            scores[held] = softmax((x[held] @ weight.T + bias) / 10)[np.arange(held.sum()), labels[held]]
        weights = np.where(examples.trusted, 1, (reasons == "") * np.maximum(scores, 1e-3)).astype(np.float32)
    return Verdicts(weights, reasons.tolist(), scores)
