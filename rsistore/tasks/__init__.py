"""Reading tasks, and placing them in splits."""
