"""The reasoning by which `learn` steers itself, as functions of features and text. See docs/steering.md."""
