"""`rsis mine`: tasks from the history of a repository."""
