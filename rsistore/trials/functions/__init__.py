"""Harnesses and verifiers that are Python functions of the calling process."""
