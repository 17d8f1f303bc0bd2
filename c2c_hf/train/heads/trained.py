"""The trained heads of "From Categories to Classifiers" (arXiv 2311.11293): linear probe, MLP and fine-tuning."""

from dataclasses import replace
from functools import partial

from c2c_hf.core.messages import C2CError
from c2c_hf.train.settings import LinearDecay
from c2c_hf.train.task import Plan, Trained, TrainingTask


def plan_linear(task: TrainingTask) -> Plan:
    import torch
    from torch import nn

    from c2c_hf.train.probes import probe_plan

    def build(width: int, classes: int) -> nn.Module:
        layer = nn.Linear(width, classes)
        # All logits start at zero, because a few steps or a few pictures could not undo a random start.
        nn.init.zeros_(layer.weight)
        nn.init.zeros_(layer.bias)
        if task.normalise:  # The cosine to a zero vector is undefined.
            layer.weight.data += 0.01 * torch.randn(width)
        if task.networks > 1:  # Two networks must differ.
            layer.weight.data += (0.001 if task.normalise else 0.01) * torch.randn(classes, width)
        return nn.Sequential(layer)

    return probe_plan(task, build)


def plan_mlp(task: TrainingTask) -> Plan:
    from torch import nn

    from c2c_hf.train.probes import probe_plan

    def build(width: int, classes: int) -> nn.Module:
        first = nn.Linear(width, 512), nn.ReLU(), nn.Dropout(0.5)
        second = nn.Linear(512, 256), nn.ReLU(), nn.Dropout(0.5)
        return nn.Sequential(*first, *second, nn.Linear(256, classes))

    return probe_plan(task, build)


def plan_finetune(task: TrainingTask) -> Plan:
    network, classes = task.network, len(task.examples.names)
    if network is None or task.examples.pictures is None or len(task.examples.features) > 1:
        raise C2CError("Fine-tuning needs the pictures and exactly one backbone: name one, or choose another head.")

    import torch

    from c2c_hf.train import networks

    model, preprocess = network(classes)
    unused = [model]

    def build() -> torch.nn.Module:
        return networks.Logits(unused.pop() if unused else network(classes)[0])

    def export(trained: torch.nn.Module) -> Trained:
        head = networks.as_layers(networks.linears(trained)[-1:])
        return Trained(head, trained.model, partial(networks.picture_logits, trained, preprocess))

    papers = Plan(
        build,
        lambda examples: networks.Pixels(examples.pictures or (), preprocess),
        export,
        partial(torch.optim.SGD, momentum=0.9),
        LinearDecay(),
        learning_rate=0.01 if task.normalise else 0.1,  # The cosine classifier's scale magnifies the gradient.
        batch_size=128,
        epochs=250 if task.examples.labelled.all() else 50,
    )
    if any(isinstance(module, torch.nn.BatchNorm2d) for module in model.modules()):
        return papers
    # The paper's settings are for a ResNet. They wreck a transformer, which has no batch norm to absorb them.
    return replace(papers, optimiser=torch.optim.AdamW, learning_rate=1e-5, max_gradient_norm=1.0)
