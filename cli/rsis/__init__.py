"""The `rsis` command: it parses, calls the library and prints."""
