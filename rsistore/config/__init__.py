"""rsis.toml: its keys, and reading it."""
