"""What a run shows of itself: counts, confusions and a contact sheet."""
