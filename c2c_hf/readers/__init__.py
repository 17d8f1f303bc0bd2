"""Reads the files that users bring: class lists, tables, YAML and labelled pictures."""
