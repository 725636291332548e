"""Published protocols. gates/policies.py lists their policies, and gates/registry.py their gates."""
