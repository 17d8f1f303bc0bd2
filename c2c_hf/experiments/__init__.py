"""Experiments: a recipe expands into runs, which share their pictures and features.

recipe -> settings -> scenario and test_set -> training_set -> continual (one run) -> summary -> tables and plots
"""
