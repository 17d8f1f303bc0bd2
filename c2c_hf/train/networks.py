"""The torch side of a head: the cosine classifier, the loss, warm starts, and the way back to plain arrays."""

from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional

from c2c_hf.core.classlist import class_key
from c2c_hf.core.predictors import Layers
from c2c_hf.train.formulas import COSINE_SCALE
from c2c_hf.train.job import Job, Plan, Start


class Cosine(nn.Linear):
    """30 cos(w_j, f), with no bias."""

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return COSINE_SCALE * functional.normalize(features, dim=-1) @ functional.normalize(self.weight, dim=-1).T


class Peers(nn.ModuleList):
    """One network, or two side by side."""

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """Log-probabilities [network, row, class]."""
        return torch.stack([network(inputs) for network in self]).float().log_softmax(dim=-1)


def smoothed_loss(log_p: torch.Tensor, labels: torch.Tensor, omega: torch.Tensor) -> torch.Tensor:
    """Cross-entropy with omega on the label and (1 - omega) / (M - 1) on each other class, as [network, row]."""
    own = log_p.gather(-1, labels.expand(log_p.shape[:-1])[..., None])[..., 0]
    others = (1 - omega) / max(log_p.shape[-1] - 1, 1)
    return -((omega - others) * own + others * log_p.sum(dim=-1))


def build_peers(plan: Plan, job: Job) -> Peers:
    peers = Peers(plan.build() for _ in range(job.networks))
    if job.start:  # The first network only: peers that start alike never disagree.
        _carry_on(peers[0], job.start, job.examples.names)
    if job.normalise:
        for network in peers:
            last = linears(network)[-1]
            cosine = Cosine(last.in_features, last.out_features, bias=False)
            cosine.weight = last.weight
            _replace(network, last, cosine)
    return peers


@torch.no_grad()
def fold_cosine(network: nn.Module, sample: torch.Tensor) -> None:
    """Make a cosine classifier a plain Linear that ranks the classes alike, so that stock transformers loads it."""
    cosine = linears(network)[-1]
    seen: list[torch.Tensor] = []
    with cosine.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
        network(sample)
    plain = nn.Linear(cosine.in_features, cosine.out_features)
    usual_length = seen[0].norm(dim=-1).mean().clamp(min=1e-12)
    plain.weight.copy_(functional.normalize(cosine.weight, dim=-1) * COSINE_SCALE / usual_length)
    plain.bias.zero_()
    _replace(network, cosine, plain)


def linears(network: nn.Module) -> list[nn.Linear]:
    return [module for module in network.modules() if isinstance(module, nn.Linear)]


def as_layers(layers: Sequence[nn.Linear]) -> Layers:
    return Layers([(layer.weight.numpy(force=True), layer.bias.numpy(force=True)) for layer in layers])


@torch.no_grad()
def _carry_on(network: nn.Module, start: Start, names: Sequence[str]) -> None:
    """Copy the hidden layers, and the outputs of the classes known by name. New classes start afresh."""
    *hidden, last = linears(network)[-len(start.head.layers) :]
    for layer, (weight, bias) in zip(hidden, start.head.layers, strict=False):
        layer.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
    if start.tuned is not None:
        output = _name(start.tuned, linears(start.tuned)[-1])
        body = {name: value for name, value in start.tuned.state_dict().items() if not name.startswith(f"{output}.")}
        network.model.load_state_dict(body, strict=False)

    known = {class_key(name): index for index, name in enumerate(start.names)}
    new = [index for index, name in enumerate(names) if class_key(name) in known]
    old = [known[class_key(names[index])] for index in new]
    for parameter, array in zip((last.weight, last.bias), start.head.layers[-1], strict=True):
        parameter[new] = torch.tensor(array[old])


def _name(network: nn.Module, part: nn.Module) -> str:
    return next(name for name, module in network.named_modules() if module is part)


def _replace(network: nn.Module, old: nn.Module, new: nn.Module) -> None:
    network.set_submodule(_name(network, old), new)
