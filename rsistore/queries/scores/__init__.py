"""Scores that decide nothing: the table of `eval`, and the raw values behind a `goal`."""
