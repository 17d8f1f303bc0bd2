"""The statistics that cleaning and training share.

Here, in `clean/` and in the default head, a constant marked "Tuned" was chosen on held-out web pictures and on training
splits with noise added. benchmarks/constants.py varies each of them.
"""
