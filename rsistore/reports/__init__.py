"""Tables, text and charts, made from a store. Nothing here writes one."""
