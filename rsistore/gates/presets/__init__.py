"""Published protocols, each with its gates and its policy."""
