"""The `rsis` command: it parses, calls the library and prints."""

import gc

# Imports make many objects and no garbage, which the default threshold would search hundreds of times.
gc.set_threshold(100_000)
