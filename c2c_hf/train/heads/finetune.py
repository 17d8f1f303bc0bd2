"""Fine-tuning the whole backbone, as in "From Categories to Classifiers"."""

from dataclasses import replace
from functools import partial

from c2c_hf.core.messages import C2CError
from c2c_hf.train.job import Job, Plan, Trained
from c2c_hf.train.schedules import LinearDecay


def plan_finetune(job: Job) -> Plan:
    network, classes = job.network, len(job.examples.names)
    if network is None or job.examples.pictures is None or len(job.examples.features) > 1:
        raise C2CError("Fine-tuning needs the pictures and exactly one backbone: name one, or choose another head.")

    import torch

    from c2c_hf.train import networks, pixels

    model, preprocess = network(classes)
    unused = [model]

    def build() -> torch.nn.Module:
        return pixels.Logits(unused.pop() if unused else network(classes)[0])

    def export(trained: torch.nn.Module) -> Trained:
        head = networks.as_layers(networks.linears(trained)[-1:])
        return Trained(head, trained.model, partial(pixels.look, trained, preprocess))

    papers = Plan(
        build,
        lambda examples: pixels.Pixels(examples.pictures or (), preprocess),
        export,
        partial(torch.optim.SGD, momentum=0.9),
        LinearDecay(),
        learning_rate=0.01 if job.normalise else 0.1,  # The cosine classifier's scale magnifies the gradient.
        batch_size=128,
        epochs=250 if job.examples.labelled.all() else 50,
    )
    if any(isinstance(module, torch.nn.BatchNorm2d) for module in model.modules()):
        return papers
    # The paper's settings are for a ResNet. They wreck a transformer, which has no batch norm to absorb them.
    return replace(papers, optimiser=torch.optim.AdamW, learning_rate=1e-5, max_gradient_norm=1.0)
