"""What a round of the loop does, for each protocol."""
