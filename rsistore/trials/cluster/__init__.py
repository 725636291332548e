"""Trials on a Ray cluster. Workers run them; the driver alone holds the store and the budget."""
