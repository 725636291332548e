"""A file for each command. Its `command` is found by the file's name."""
