"""The signed, chained list of all that happened, and the witness outside it."""
