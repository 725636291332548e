"""Running the trials of a question, within the budget, and recording them."""
