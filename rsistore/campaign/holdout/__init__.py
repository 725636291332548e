"""Ending the search, declaring analyses, and the one look at the sealed tasks."""
