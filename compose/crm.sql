-- The dimensions.
CREATE TABLE customer (customer_id integer PRIMARY KEY, name text NOT NULL, region text NOT NULL);
INSERT INTO customer
SELECT n, 'Customer ' || n, (ARRAY['Africa', 'America', 'Asia', 'Europe', 'Oceania'])[1 + n % 5]
FROM generate_series(1, 5000) n;

CREATE TABLE product (product_id integer PRIMARY KEY, name text NOT NULL, category text NOT NULL, price numeric(8, 2) NOT NULL);
INSERT INTO product
SELECT n, 'Product ' || n, (ARRAY['Books', 'Games', 'Garden', 'Kitchen', 'Music', 'Tools'])[1 + n % 6], 1 + n * 37 % 9900 / 100.0
FROM generate_series(1, 600) n;

ANALYZE;
