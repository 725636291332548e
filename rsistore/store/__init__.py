"""Hashed, immutable objects in an append-only pack, with an index that can be rebuilt."""
