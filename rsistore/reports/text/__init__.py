"""Wording for the terminal and for Markdown."""
