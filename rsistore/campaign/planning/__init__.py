"""From the live files to a pinned plan, and the check that they still match it."""
