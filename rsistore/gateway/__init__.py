"""The endpoint through which harnesses, verifiers and proposers reach their models."""
