CREATE TABLE products (id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE orders (product INTEGER REFERENCES products, state TEXT);
INSERT INTO products VALUES (1, 'whisk'), (2, 'kettle'), (3, 'ladle'), (4, 'grater');
INSERT INTO orders VALUES (2, 'shipped'), (3, 'cancelled'), (NULL, 'shipped'), (4, 'cancelled'), (4, 'shipped');
