"""Trials of tasks that are folders in Harbor's format."""
