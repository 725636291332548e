"""Keeping a store small and whole: gc, redact and repair. Each writes a new pack beside the old one."""
