"""Taking in trials that another tool ran."""
