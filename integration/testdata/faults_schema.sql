-- A star that is large enough for broadcasts of several blocks, and for results that stream.
CREATE TABLE d_store AS SELECT g AS store_id, 'store ' || g AS name, g % 7 AS region FROM generate_series(1, 50) g;
CREATE TABLE d_item AS SELECT g AS item_id, md5(g::text) AS label, g % 11 AS kind FROM generate_series(1, 8000) g;
CREATE TABLE f_sale AS
	SELECT g AS id, 1 + g * 7 % 53 AS store_id, 1 + g * 31 % 8100 AS item_id, (g % 997 / 10.0)::numeric(8, 2) AS amount
	FROM generate_series(1, 30000) g;

-- A scan of these waits for whoever holds advisory lock 1 in its database.
CREATE VIEW f_gated AS SELECT f_sale.* FROM pg_advisory_xact_lock_shared(1), f_sale;
CREATE VIEW d_gated AS SELECT d_store.* FROM pg_advisory_xact_lock_shared(1), d_store;
-- A scan of this never runs out. Its ids leave the shard's number, from 0, when divided by 3.
CREATE VIEW f_endless AS SELECT (SELECT min(id) FROM f_sale) + 3 * generate_series(0, 1000000000000) AS id;

ANALYZE;
