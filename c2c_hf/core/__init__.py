"""What every stage shares: the records that pass between them, and file handling."""
