"""Trials of tasks that have a workspace."""
