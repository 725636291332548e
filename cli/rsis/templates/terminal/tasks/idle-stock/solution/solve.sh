#!/bin/bash
python3 - >answer.txt <<'END'
import sqlite3
shipped = "SELECT 1 FROM orders WHERE product = id AND state = 'shipped'"
for (name,) in sqlite3.connect("shop.db").execute(f"SELECT name FROM products WHERE NOT EXISTS ({shipped}) ORDER BY 1"):
    print(name)
END
