"""The files that a task gives the harness to work on, and what the harness changes in them."""
