"""What a run shows of itself: counts, the estimate, confusions and a contact sheet."""
