"""What a fitted model has learned, in the user's own columns."""
