"""Experiments: `recipe` expands a file into runs, `runner` does them, and `report` shows their `results`."""
