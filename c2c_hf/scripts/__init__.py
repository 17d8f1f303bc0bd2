"""Scripts to run with `accelerate launch -m` or `python -m`."""
