CREATE TYPE mood AS ENUM ('sad', 'ok', 'Happy "x"');
CREATE DOMAIN code AS varchar(5);
CREATE COLLATION folded (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE TABLE t (
  id integer PRIMARY KEY, k integer, s text, v varchar(8), n numeric(8,2), d date, m mood, c code, a integer[], j json,
  cs text COLLATE "C", f text COLLATE folded, "select" integer, "a b(" integer);
INSERT INTO t VALUES
  (1, 1, 'a', 'x', 1.5, '2020-01-01', 'sad', 'c1', '{1,2}', '{"a": 1, "b": [2]}', 'a', 'a', 1, 1),
  (2, 1, 'B', 'y', -2.25, '2020-02-29', 'ok', 'c2', '{3}', '{"a": 2}', 'B', 'A', 2, 2),
  (3, 2, 'it''s \', 'x', NULL, NULL, 'Happy "x"', NULL, '{}', NULL, 'c', 'b', 3, 3),
  (4, NULL, NULL, NULL, 0, '1999-12-31', NULL, 'c1', NULL, '{}', NULL, NULL, 4, 4);
CREATE TABLE u (k bigint, w text);
INSERT INTO u VALUES (1, 'one'), (1, 'uno'), (3, 'three'), (NULL, 'none');
CREATE VIEW tv AS SELECT id, k + 1 AS next FROM t WHERE id > 1;
