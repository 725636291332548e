"""What `log`, `show`, `diff`, `report` and the other reading commands return."""
