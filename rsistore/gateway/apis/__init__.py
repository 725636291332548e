"""The APIs that callers may speak. Each reads a request into a Chat and writes the answer back."""
