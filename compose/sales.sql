-- A third of the facts: the one that SHARD names, from 1 to 3.
\getenv shard SHARD
CREATE TABLE IF NOT EXISTS orders (
	order_id integer PRIMARY KEY, customer_id integer NOT NULL, product_id integer NOT NULL, ordered_on date NOT NULL, quantity integer NOT NULL
);
INSERT INTO orders
SELECT n, 1 + n * 7919 % 4999, 1 + n * 613 % 599, date '2024-01-01' + n % 731, 1 + n % 7
FROM generate_series(:shard, 150000, 3) n;

ANALYZE;
