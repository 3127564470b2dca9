-- Declarations that a planner could trust too much, or overlook. Random queries leave out these tables, whose names
-- have x_ in them.

CREATE COLLATION anycase (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE DOMAIN danish AS varchar(10) COLLATE "da-x-icu";
CREATE DOMAIN rank AS "Tier";

CREATE TABLE x_user (login text COLLATE anycase PRIMARY KEY, exact text UNIQUE, bytes text COLLATE "C", town danish);
INSERT INTO x_user VALUES ('Ann', 'ann', 'b', 'Aarhus'), ('bob', 'Ann', 'B', 'Odense'), ('CY', 'cy', 'a', 'Viborg');

CREATE TABLE f_x_visit (id integer NOT NULL, login text COLLATE anycase, bytes text COLLATE "C", town danish, plain text);
INSERT INTO f_x_visit VALUES
  (1, 'ann', 'a', 'Aarhus', 'ann'), (2, 'ANN', 'B', 'Odense', 'ANN'), (3, 'Bob', 'é', 'Ålborg', 'bob'), (4, 'cy', 'Z', 'Viborg', 'Cy'),
  (5, NULL, NULL, NULL, NULL), (6, 'dee', 'b', 'Billund', 'b');

-- None of these has a key on k, nor one row for each k.
CREATE TABLE x_partial (k integer, live boolean);
CREATE UNIQUE INDEX ON x_partial (k) WHERE live;
INSERT INTO x_partial VALUES (1, true), (1, false), (2, false);

CREATE TABLE x_pair (k integer, n integer);
CREATE UNIQUE INDEX ON x_pair (k, (n % 2));
INSERT INTO x_pair VALUES (1, 1), (1, 2);

CREATE TABLE x_parent (k integer PRIMARY KEY, v integer NOT NULL);
CREATE TABLE x_child () INHERITS (x_parent);
INSERT INTO x_parent VALUES (1, 1), (2, 2);
INSERT INTO x_child VALUES (1, 3);

CREATE MATERIALIZED VIEW x_frozen AS SELECT generate_series(1, 3) AS k;

CREATE TABLE f_x_typed (
  id integer NOT NULL, hundreds numeric(5,-2), tiny numeric(3,6), whole numeric(20,0), stamp timestamp(0), span interval day to minute,
  clock time, zoned timetz, bits bit(3), cash money, letter "char", rank rank, ranks "Tier"[], during int4range,
  twice integer GENERATED ALWAYS AS (id * 2) STORED);
INSERT INTO f_x_typed VALUES
  (1, 1250, 0.000123, 9223372036854775808, '2024-01-01 00:00:00.6', '1 day 2:03:04', '24:00', '12:00+01', '101', 1.5, 'a', 'top shelf', '{mid,low}', '[1,3)'),
  (2, -49, -0.000001, 1, '2024-01-01 00:00:01', '26:03', '00:00', '11:00+00', '010', -2, 'B', 'High', '{High}', '[1,2]'),
  (3, 1300, 0, -1, NULL, '0', '23:59:59.999999', '12:00+01', '101', 1.5, '', 'low', '{low,NULL}', 'empty'),
  (4, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
