"""The Experiment handle, and the functions over it that the commands call."""
