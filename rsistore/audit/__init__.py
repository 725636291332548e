"""Recomputing what a store claims."""
