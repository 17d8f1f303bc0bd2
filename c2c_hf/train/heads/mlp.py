"""The MLP adapter of "From Categories to Classifiers"."""

from c2c_hf.train.job import Job, Plan


def plan_mlp(job: Job) -> Plan:
    from torch import nn

    from c2c_hf.train.probes import probe_plan

    def build(width: int, classes: int) -> nn.Module:
        first = nn.Linear(width, 512), nn.ReLU(), nn.Dropout(0.5)
        second = nn.Linear(512, 256), nn.ReLU(), nn.Dropout(0.5)
        return nn.Sequential(*first, *second, nn.Linear(256, classes))

    return probe_plan(job, build)
