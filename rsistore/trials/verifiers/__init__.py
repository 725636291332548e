"""Turning an output into a reward."""
