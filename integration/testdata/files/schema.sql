-- The test copies event from the oracle to Parquet on S3. target.csv has the rows of target.
-- The payload makes event large enough to be shared out among the peers.
CREATE TABLE event AS
SELECT i::bigint AS id, i % 50 + 1 AS product_id, NULLIF(i % 7, 6) AS region_id,
  (CASE WHEN i % 11 > 0 THEN i * 37 % 100000 / 100.0 - 50 END)::numeric(9,2) AS amount,
  (ARRAY['apple', 'Zebra', 'Éclair', '', NULL])[i % 5 + 1] AS label, at,
  repeat(md5(i::text), 15) AS payload, extract(year FROM at)::bigint AS year
FROM generate_series(1, 20000) i, LATERAL (SELECT timestamp '2022-01-01' + i * interval '79 minutes') t(at);

CREATE TABLE target (region_id bigint, code text, goal numeric, due date);
INSERT INTO target VALUES (0, '007', 1234.50, '2024-01-15'), (1, '010', -0.75, '2024-02-01'), (2, E'two\nlines', NULL, NULL), (9, NULL, 3, '2023-12-31');
