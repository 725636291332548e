"""Bringing evidence into a store, and taking it to another."""
