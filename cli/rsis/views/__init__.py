"""Results as lines to read, for those that several commands print."""
