"""The linear probe of "From Categories to Classifiers"."""

from c2c_hf.train.job import Job, Plan


def plan_linear(job: Job) -> Plan:
    import torch
    from torch import nn

    from c2c_hf.train.probes import probe_plan

    def build(width: int, classes: int) -> nn.Module:
        layer = nn.Linear(width, classes)
        # Every class starts level: a few steps, or a few pictures, cannot undo a random start.
        nn.init.zeros_(layer.weight)
        nn.init.zeros_(layer.bias)
        if job.normalise:  # A cosine needs a direction.
            layer.weight.data += 0.01 * torch.randn(width)
        if job.networks > 1:  # Two networks must differ.
            layer.weight.data += (0.001 if job.normalise else 0.01) * torch.randn(classes, width)
        return nn.Sequential(layer)

    return probe_plan(job, build)
