"""The records that pass between stages, and the few helpers that every stage needs."""
