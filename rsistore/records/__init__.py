"""The typed objects that a store holds. They are plain data: no I/O and no rules."""
