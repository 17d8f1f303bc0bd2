"""Experiments: a recipe expands into runs, which share their pictures and features.

`recipe` and `settings` read the runs. `benchmark` and `scenarios` give a run's test pictures and steps, and
`training_set` its training pictures; `cache` makes each of these once. `continual` does one run and `runner` all of
them. `results` declares what is saved, and `report` writes it as tables and plots.
"""
