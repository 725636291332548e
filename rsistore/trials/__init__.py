"""Running one harness on one task, and grading it. Nothing here writes the store."""
