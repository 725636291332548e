"""The unattended loop: asking for edits, checking them and evaluating them."""
