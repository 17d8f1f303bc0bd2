"""The linear probe of "From Categories to Classifiers"."""

from c2c_hf.train.job import Job, Plan


def plan_linear(job: Job) -> Plan:
    from torch import nn

    from c2c_hf.train.probes import probe_plan

    def build(width: int, classes: int) -> nn.Module:
        layer = nn.Linear(width, classes)
        # The few steps of a tight budget cannot undo a random start. But a cosine needs a direction,
        # and two networks must differ.
        if not job.normalise and job.networks == 1:
            nn.init.zeros_(layer.weight)
            nn.init.zeros_(layer.bias)
        return nn.Sequential(layer)

    return probe_plan(job, build)
