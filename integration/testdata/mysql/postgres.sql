-- What stays in PostgreSQL. The facts, f_visit, are sharded.
CREATE TABLE customer (id bigint PRIMARY KEY, name text, favourite text);
INSERT INTO customer VALUES (1, 'Ann', 'ab'), (2, 'bob', 'AB'), (3, 'Çem', '😀'), (4, 'Dee', 'ab '), (4294967295, 'Eve', NULL);
CREATE TABLE f_visit (id int, product_id bigint, code text, day date);
INSERT INTO f_visit SELECT n, n % 6, (ARRAY['ab', 'AB', 'ab ', 'aB', '😁', NULL, 'áb'])[n % 7 + 1], date '2020-02-20' + n % 20
  FROM generate_series(1, 300) n;
