-- A star for random queries, with more than a batch of facts on each shard. A dimension's first column is what the
-- fact's column of the same name refers to. The keys are dense, sparse, repeated and text, and some match nothing.

CREATE TABLE d_shop (shop integer PRIMARY KEY, city text NOT NULL, zone char(6), size smallint, tier "Tier");
INSERT INTO d_shop
SELECT g, (ARRAY['Lima', 'oslo', 'Århus', 'Bern', 'cusco'])[g % 5 + 1] || g % 3, nullif('z' || g % 4, 'z3'), nullif(g % 9, 8),
       (enum_range(NULL::"Tier"))[g % 5]
FROM generate_series(1, 60) AS g;

CREATE TABLE d_good (good bigint PRIMARY KEY, brand varchar(12), weight integer NOT NULL, cost numeric(6,2));
INSERT INTO d_good SELECT g * 3 - 90, nullif('Brand#' || g % 23, 'Brand#7'), g * g % 300 - 20, g * 7 % 500 / 4.0 FROM generate_series(1, 300) AS g;

CREATE TABLE d_day (day integer PRIMARY KEY, date date NOT NULL, year smallint NOT NULL, month text NOT NULL, holiday boolean);
INSERT INTO d_day
SELECT to_char(d, 'YYYYMMDD')::integer, d, extract(year FROM d), to_char(d, 'Mon'), nullif(g % 7, 1) = 0
FROM generate_series(0, 199) AS g, LATERAL (SELECT date '2023-10-01' + g AS d) AS x;

CREATE TABLE d_offer (offer integer, cut numeric(3,2), channel text);
INSERT INTO d_offer SELECT nullif(g * g % 31, 9) * 100003, g % 6 / 10.0, 'c' || g % 4 FROM generate_series(1, 24) AS g;

CREATE TABLE d_way (way text PRIMARY KEY, speed integer);
INSERT INTO d_way VALUES ('AIR', 9), ('air', 8), ('RAIL', 4), ('a ship that is slow', 1), ('foot', NULL);

CREATE TABLE f_line (
  id integer NOT NULL, shop integer NOT NULL, good integer, day integer NOT NULL, offer integer, way varchar(20),
  qty smallint NOT NULL, cents integer NOT NULL, wide bigint, price numeric(12,2), rate numeric(3,2) NOT NULL, shipped date, late boolean);
INSERT INTO f_line
SELECT g, g * 7 % 64, nullif(g * g % 311, 1) * 3 - 90, to_char(date '2023-10-01' + g / 33, 'YYYYMMDD')::integer, nullif(g % 31, 5) * 100003,
       (ARRAY['AIR', 'air', 'RAIL', 'a ship that is slow', 'AIR ', NULL, 'foot'])[g / 3 % 7 + 1], g * 13 % 50 + 1, g * 7919 % 200003 - 1000,
       nullif(g % 19 - 9, 4) * 900000000000000007, nullif(g * 104729::bigint % 9000011, 104729) / 100.0, g % 11 / 100.0,
       date '2023-10-01' + nullif(g * 17 % 230, 3), nullif(g / 2 % 5, 0) = 1
FROM generate_series(1, 6900) AS g;
