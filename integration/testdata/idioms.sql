-- SQL that people rely on and that a rewrite could break, over the tables of edge_schema.sql.

-- name: array-of-sorted-subquery
SELECT array_agg(id), string_agg(code, ',') FROM (SELECT id, code FROM f_big ORDER BY v DESC, id) s;

-- name: grouped-array-of-sorted-subquery
SELECT store_id, array_agg(name) FROM (SELECT f.store_id, d.name FROM f_sale f JOIN d_item d USING (item_id) ORDER BY 1, f.amount, f.id) s
GROUP BY 1;

-- name: numbering-of-sorted-subquery
SELECT row_number() OVER (), k FROM (SELECT k FROM d_big ORDER BY code DESC) s;

-- name: array-of-sorted-materialized-cte
WITH s AS MATERIALIZED (SELECT id FROM f_big ORDER BY v, id) SELECT array_agg(id) FROM s;

-- name: limit-of-sorted-subquery
SELECT id FROM (SELECT id, v FROM f_big ORDER BY v, id) s WHERE v > 500 LIMIT 7;

-- name: limit-of-sorted-subquery-with-in
SELECT id FROM (SELECT id, store_id FROM f_big ORDER BY v, id LIMIT 100) s WHERE store_id IN (SELECT store_id FROM d_store) ORDER BY id LIMIT 7;

-- name: array-subquery-order
SELECT name, ARRAY(SELECT id FROM f_sale f WHERE f.store_id = d.store_id ORDER BY amount DESC, id), ARRAY(SELECT w FROM f_word ORDER BY w, id LIMIT 3) FROM d_store d;

-- name: materialized-fence
WITH s AS MATERIALIZED (SELECT k FROM f_odd WHERE lower(k) || '' ~ '^[0-9]+$') SELECT * FROM s WHERE k::int > 3;

-- name: offset-fence
SELECT * FROM (SELECT k FROM f_odd WHERE lower(k) || '' ~ '^[0-9]+$' OFFSET 0) s WHERE k::int > 3;

-- name: cast-after-filtering-join
SELECT sum(f.k::int) FROM f_odd f JOIN (VALUES (30)) v (id) USING (id);

-- name: division-after-filtering-join
SELECT d.name, sum(100 / f.qty), max(100 / f.qty) FROM f_sale f JOIN d_store d USING (store_id) GROUP BY 1;

-- name: division-in-filtered-aggregate
SELECT sum(100 / qty) FILTER (WHERE qty <> 0), count(DISTINCT 100 / qty) FILTER (WHERE qty <> 0), avg(DISTINCT amount / qty) FILTER (WHERE qty > 0),
  var_pop(100 / qty) FILTER (WHERE qty <> 0) FROM f_sale;

-- name: division-guarded-by-having
SELECT store_id, sum(amount) / sum(qty) FROM f_sale GROUP BY 1 HAVING sum(qty) <> 0;

-- name: division-in-unread-column
SELECT id FROM (SELECT id, 1 / qty AS r FROM f_sale) s;

-- name: division-in-nullable-side
SELECT d.name, s.r FROM d_store d LEFT JOIN (SELECT store_id, 100 / qty AS r FROM f_sale WHERE qty <> 0) s USING (store_id);

-- name: division-in-join-key-after-guard
SELECT f.id, d.name FROM f_sale f JOIN d_store d ON d.store_id = 6 / f.qty WHERE f.qty <> 0;

-- name: division-in-correlated-exists
SELECT d.name FROM d_store d WHERE EXISTS (SELECT FROM f_sale f WHERE f.store_id = d.store_id AND f.qty > 0 AND 100 / f.qty > d.store_id);

-- name: division-by-correlated-count
SELECT d.name, CASE WHEN d.store_id NOT IN (6, 8) THEN (SELECT 100 / count(*) FROM f_sale f WHERE f.store_id = d.store_id) END FROM d_store d;

-- name: coalesce-stops-before-constant-error
SELECT coalesce(id, 1, 1 / 0), coalesce(2, qty / 0) FROM f_sale;

-- name: error-correlated-two-rows
SELECT (SELECT f.id FROM f_sale f WHERE f.store_id = d.store_id) FROM d_store d;

-- name: correlated-two-rows-filtered-out
SELECT (SELECT f.id FROM f_sale f WHERE f.store_id = d.store_id) FROM d_store d WHERE d.store_id = 6;

-- name: correlated-two-rows-beyond-limit
SELECT d.store_id, (SELECT f.id FROM f_gap f WHERE f.store_id = d.store_id) FROM d_store d ORDER BY d.store_id DESC LIMIT 3;

-- name: correlated-count-with-having
SELECT d.name, (SELECT count(*) FROM f_sale f WHERE f.store_id = d.store_id HAVING count(*) < 3),
  EXISTS (SELECT count(*) FROM f_sale f WHERE f.store_id = d.store_id),
  0 IN (SELECT count(*) FROM f_sale f WHERE f.store_id = d.store_id) FROM d_store d;

-- name: correlated-totals-without-rows
SELECT d.name, (SELECT coalesce(sum(qty), -1) + count(note) FROM f_sale f WHERE f.store_id = d.store_id),
  (SELECT max(qty) IS NULL FROM f_sale f WHERE f.store_id = d.store_id AND d.store_id > 2),
  (SELECT count(*) + d.store_id FROM f_sale f WHERE d.store_id > 4),
  (SELECT json_agg(id ORDER BY id)::text FROM f_sale f WHERE f.store_id = d.store_id) FROM d_store d;

-- name: correlated-total-on-mixed-types
SELECT d.n, (SELECT count(*) FROM f_int f WHERE f.i8 = d.k), (SELECT count(*) FROM f_num f WHERE f.k = d.k),
  (SELECT count(*) FROM f_num f WHERE f.k = d.k::float8) FROM d_num d;

-- name: correlated-total-on-times
-- Two local times of the spring gap are one instant.
SET TIME ZONE 'America/New_York';
SELECT m.label, (SELECT count(*) FROM (SELECT ts FROM f_event WHERE id = 13 UNION ALL SELECT timestamp '2024-03-10 03:30') e WHERE e.ts = m.instant)
FROM d_moment m;

-- name: correlated-in-grouped-query
SELECT store_id, sum(qty), (SELECT name FROM d_store d WHERE d.store_id = f.store_id), (SELECT count(*) FROM d_store WHERE store_id < sum(f.qty))
FROM f_sale f GROUP BY ROLLUP (store_id) HAVING sum(qty) > (SELECT min(qty) FROM f_return) OR store_id IN (SELECT k FROM d_key);

-- name: outer-aggregate-in-subquery
SELECT (SELECT max(f.qty) + count(*) FROM d_store) FROM f_sale f;

-- name: two-levels-of-correlation
SELECT d.name FROM d_store d WHERE EXISTS (SELECT FROM f_sale f WHERE f.store_id = d.store_id
  AND NOT EXISTS (SELECT FROM f_return r WHERE r.sale_id = f.id AND r.qty < d.store_id));

-- name: latest-per-store
SELECT d.name, s.id, (SELECT note FROM f_sale f WHERE f.store_id = d.store_id ORDER BY id DESC LIMIT 1)
FROM d_store d LEFT JOIN LATERAL (SELECT id FROM f_sale f WHERE f.store_id = d.store_id ORDER BY amount DESC, id LIMIT 2) s ON true;

-- name: lateral-total
SELECT d.name, s.* FROM d_store d, LATERAL (SELECT count(*), sum(qty), d.label FROM f_sale f WHERE f.store_id = d.store_id) s;

-- name: lateral-constant-and-outer-column
SELECT d.name, s.* FROM d_store d LEFT JOIN LATERAL (SELECT 1 AS one, d.label, f.id + d.store_id AS n FROM f_gap f WHERE f.store_id = d.store_id) s ON true;

-- name: lateral-functions
SELECT f.id, e.*, g FROM f_thing f LEFT JOIN LATERAL unnest(f.arr) WITH ORDINALITY e ON true, generate_series(1, f.store_id) g;

-- name: row-in-and-not-in
SELECT id, (a, b) IN (SELECT a, b FROM d_pair), (a, b) NOT IN (SELECT a, b FROM d_pair WHERE a IS NOT NULL), (a, b) < (SELECT 2, 0),
  (a, b) IS NULL, (a, b) IS NOT NULL FROM f_pair;

-- name: row-not-in-filter
SELECT id FROM f_pair WHERE (a, b) NOT IN (SELECT a, b FROM d_pair WHERE a IS NOT NULL);

-- name: row-differs-from-all
SELECT id FROM f_pair WHERE (a, b) <> ALL (SELECT a, b FROM d_pair WHERE a > 1) OR (a, b) >= ANY (SELECT a, b FROM d_pair);

-- name: constant-not-in
SELECT count(*), 4 NOT IN (SELECT k FROM f_key), NULL IN (SELECT v FROM f_empty), NULL::int NOT IN (SELECT id FROM f_key)
FROM f_sale WHERE 404 NOT IN (SELECT id FROM f_key);

-- name: not-in-of-outer-joined-key
SELECT f.id FROM f_key f WHERE f.id NOT IN (SELECT s.store_id FROM d_key k LEFT JOIN d_store s ON s.store_id = k.k);

-- name: empty-array-keeps-outer-join
SELECT f.id FROM f_sale f LEFT JOIN d_store d USING (store_id) WHERE d.country_id <> ALL ('{}'::int[]) AND NOT d.store_id = ANY (ARRAY[]::int[]);

-- name: lax-conditions-keep-outer-join
SELECT f.id FROM f_sale f LEFT JOIN d_store d USING (store_id)
WHERE concat(d.name, 'x') LIKE '%x' AND ARRAY[d.store_id] IS NOT NULL AND (ARRAY[1] || d.store_id)[1] = 1 AND greatest(d.store_id, 0) >= 0
  AND num_nulls(d.name) < 2 AND nullif(1, d.store_id + 10) = 1 AND (d.store_id, 1) IS DISTINCT FROM (0, 1) AND (1, d.store_id) < (2, 0);

-- name: constants-on-nullable-sides
SELECT * FROM (SELECT store_id, 1 AS one, coalesce(label, '-') AS label, label IS NULL AS bare FROM d_store) d
FULL JOIN (SELECT store_id, 'sold' AS what, ROW(id, qty)::text AS r FROM f_sale) f USING (store_id);

-- name: whole-rows
SELECT d::text, to_jsonb(f), d IS NULL, row_to_json(d)::text FROM f_sale f LEFT JOIN d_store d USING (store_id);

-- name: whole-row-counts
SELECT count(d), count(d.*), count(DISTINCT d), count(DISTINCT (d.label, f.paid)) FROM f_sale f LEFT JOIN d_store d USING (store_id);

-- name: full-join-false
SELECT d.k, f.id FROM d_key d FULL JOIN f_gap f ON false;

-- name: full-join-of-empty
SELECT * FROM d_empty d FULL JOIN f_empty e ON d.k = e.v FULL JOIN f_gap g ON g.v = e.v;

-- name: natural-and-using-alias
SELECT j.store_id, * FROM f_gap NATURAL LEFT JOIN f_empty JOIN d_store USING (store_id) AS j;

-- name: using-unifies-types
SELECT item_id, c FROM f_sale FULL JOIN d_item USING (item_id) LEFT JOIN (f_code FULL JOIN d_code USING (c)) ON n = qty;

-- name: dependent-columns
SELECT d.store_id, d.name, d.tier, d.label, count(f.id) FROM d_store d LEFT JOIN f_sale f USING (store_id) GROUP BY d.store_id;

-- name: grouping-sets-of-nothing
SELECT store_id, count(*), count(DISTINCT v), sum(v), grouping(store_id) FROM f_empty GROUP BY GROUPING SETS ((), (store_id), ());

-- name: grouping-sets-over-false
SELECT store_id, count(*), avg(qty) FROM f_sale WHERE false GROUP BY ROLLUP (store_id);

-- name: grouping-sets-with-constants
SELECT * FROM (SELECT 1 AS one, store_id + 1 AS next, count(*) FROM f_sale WHERE store_id = 2 GROUP BY CUBE (1, 2)) s WHERE one IS NULL OR next = 3;

-- name: group-by-constant-over-nothing
SELECT 'x' AS c, count(*) FROM f_empty GROUP BY 1;

-- name: having-without-aggregates
SELECT 1 FROM f_empty HAVING true UNION ALL SELECT 2 FROM f_sale HAVING false UNION ALL SELECT 3 FROM f_sale GROUP BY ();

-- name: no-columns
SELECT count(*) FROM (SELECT FROM f_sale UNION SELECT FROM d_store) a, (SELECT FROM f_key EXCEPT ALL SELECT FROM d_pair) b, (SELECT FROM f_gap LIMIT 4) c;

-- name: filter-above-window
SELECT * FROM (SELECT id, store_id, qty, sum(qty) OVER (PARTITION BY store_id ORDER BY id), count(*) OVER () FROM f_sale) s WHERE store_id = 1 AND qty = 3;

-- name: filter-above-distinct-on
SELECT * FROM (SELECT DISTINCT ON (store_id) store_id, id, paid FROM f_sale ORDER BY store_id, amount DESC, id) s WHERE paid;

-- name: filter-above-limit
SELECT s.id, d.name FROM (SELECT * FROM f_sale ORDER BY id LIMIT 6 OFFSET 1) s JOIN d_store d USING (store_id) WHERE d.name = 'Banana' AND s.qty > 2;

-- name: spelling-filter-above-window
SELECT * FROM (SELECT id, k, count(*) OVER (PARTITION BY k) FROM f_num) s WHERE k = 1;

-- name: set-returning-select-list
SELECT id, generate_series(1, qty) AS g, unnest(ARRAY['a', 'b']) FROM f_sale WHERE id < 4 ORDER BY id, g, 3 LIMIT 6;

-- name: unread-set-returning-column
SELECT count(*), count(DISTINCT id) FROM (SELECT id, generate_series(1, qty) FROM f_sale) s WHERE EXISTS (SELECT generate_series(1, s.id - 3) FROM f_gap);

-- name: volatile-once-per-row
SELECT count(DISTINCT r), count(*) FILTER (WHERE r = r2), count(DISTINCT u) FROM (SELECT r, r AS r2, gen_random_uuid() AS u FROM (SELECT random() AS r FROM f_sale) a) b;

-- name: volatile-below-join
SELECT count(DISTINCT s.u), count(*) FROM (SELECT store_id, gen_random_uuid() AS u FROM d_store) s JOIN f_sale USING (store_id);

-- name: volatile-cte-read-twice
WITH s AS (SELECT id FROM f_big WHERE random() < 0.5) SELECT count(*) FROM (TABLE s EXCEPT TABLE s) x;

-- name: volatile-initplan
SELECT count(DISTINCT (SELECT random())), count(DISTINCT (SELECT random() WHERE f.id > 0)) FROM f_sale f;

-- name: limited-cte-read-twice
WITH s AS (SELECT id FROM f_big LIMIT 50) SELECT count(*) FROM s a JOIN s b USING (id);

-- name: sampled-cte-read-twice
WITH s AS (SELECT id FROM f_big TABLESAMPLE BERNOULLI (50)) SELECT count(*) FROM (TABLE s EXCEPT TABLE s) x;

-- name: one-now
SELECT count(DISTINCT now()), bool_and(now() = (SELECT transaction_timestamp() FROM d_store LIMIT 1)), min(current_date - current_date + id) FROM f_sale WHERE now() > '2020-01-01';

-- name: recursive-over-dimension
WITH RECURSIVE tree AS (SELECT region_id, name, 0 AS depth FROM d_region WHERE parent_id IS NULL
  UNION ALL SELECT r.region_id, r.name, depth + 1 FROM d_region r JOIN tree t ON r.parent_id = t.region_id)
SELECT t.name, depth, sum(f.amount) FROM tree t LEFT JOIN d_country c USING (region_id) LEFT JOIN d_store s USING (country_id) LEFT JOIN f_sale f USING (store_id) GROUP BY 1, 2;

-- name: recursive-breadth-first
WITH RECURSIVE walk (k, n) AS (SELECT 1, 0 UNION ALL SELECT r.id + 1, n + 1 FROM f_return r JOIN walk w ON r.id = w.k) SEARCH BREADTH FIRST BY k, n SET place SELECT k, place::text, to_json(place) FROM walk ORDER BY place;

-- name: recursive-depth-first
WITH RECURSIVE walk (k) AS (SELECT 1 UNION ALL SELECT r.id + 1 FROM f_return r JOIN walk w ON r.id = w.k) SEARCH DEPTH FIRST BY k SET place SELECT k, place::text FROM walk ORDER BY place;

-- name: order-using-bytes
SELECT id, w FROM f_word ORDER BY w USING ~>~, id LIMIT 12;

-- name: order-using-in-calls
SELECT DISTINCT ON (w) w, rank() OVER (ORDER BY w USING ~<~ NULLS FIRST), (SELECT string_agg(DISTINCT w, ' ' ORDER BY w USING ~>~) FROM f_word) FROM f_word ORDER BY w USING ~>~ NULLS LAST;

-- name: recursive-with-cycle
WITH RECURSIVE walk (k) AS (SELECT 1 UNION ALL SELECT r.sale_id FROM f_return r JOIN walk w ON r.id = w.k) CYCLE k SET seen USING path SELECT k, seen, path::text FROM walk;

-- name: endless-recursion-under-limit
WITH RECURSIVE n (i) AS (SELECT min(id) FROM f_sale UNION ALL SELECT i + 1 FROM n) SELECT i FROM n WHERE i % 2 = 0 LIMIT 4;

-- name: ties-and-computed-limits
(SELECT qty FROM f_sale ORDER BY qty FETCH FIRST 4 ROWS WITH TIES) UNION ALL (SELECT id FROM f_sale ORDER BY id LIMIT (SELECT count(*) FROM d_item) OFFSET 1.5)
UNION ALL (SELECT id FROM f_gap ORDER BY id LIMIT NULL OFFSET NULL) UNION ALL (SELECT id FROM f_gap ORDER BY id LIMIT 9223372036854775807 OFFSET 2);

-- name: error-negative-limit
SELECT id FROM f_sale LIMIT -1;

-- name: union-unifies-types
SELECT amount, note::varchar(3), NULL AS n FROM f_sale UNION ALL SELECT pack, name, 'x' FROM d_item UNION ALL SELECT 1.5, c, NULL FROM f_code;

-- name: union-of-padded-text
SELECT count(*), count(DISTINCT c), max(length(c)), sum(octet_length(c)) FROM (SELECT c FROM f_code UNION ALL SELECT c FROM d_code) s WHERE c <> 'cd';

-- name: chained-set-operations
SELECT k FROM f_key EXCEPT SELECT k FROM d_key WHERE k > 1 EXCEPT SELECT 5 UNION SELECT v FROM f_gap INTERSECT SELECT id FROM f_sale ORDER BY 1 DESC;

-- name: explicit-collations
SELECT min(w COLLATE "C"), max(w COLLATE "sv-x-icu"), count(*) FILTER (WHERE w < 'b' COLLATE "C"), max(upper(w COLLATE "tr-x-icu")), min(w::name)
FROM f_word WHERE w COLLATE "POSIX" > 'B';

-- name: collation-through-subquery
SELECT w FROM (SELECT w COLLATE "C" AS w FROM f_word UNION ALL SELECT w FROM d_word) s WHERE w > 'Z' ORDER BY w LIMIT 9;

-- name: collation-above-grouping
SELECT w, w < 'a' FROM (SELECT DISTINCT w COLLATE "C" AS w FROM f_word) s ORDER BY w COLLATE "default" DESC, 1;

-- name: order-using
SELECT id FROM f_word ORDER BY w USING >, id USING < LIMIT 8;

-- name: order-by-other-types
SELECT id FROM f_thing ORDER BY span, arr DESC, addr, doc, u, b, id LIMIT 6;

-- name: extremes-of-other-types
SELECT min(span), max(addr), max(arr), sum(span), avg(span), count(DISTINCT span), count(DISTINCT doc), count(raw) FROM f_thing WHERE id <> 5;

-- name: durations
SELECT d.name, sum(t.instant - timestamptz '2024-01-01'), avg(t.instant - timestamptz '2024-01-01'), avg(DISTINCT make_interval(t.id % 2, t.id % 3, 0, 1)),
  sum(make_interval(months => t.id)) FILTER (WHERE t.id > 99)
FROM f_tick t JOIN d_store d USING (store_id) WHERE isfinite(t.instant) GROUP BY ROLLUP (1);

-- name: rare-aggregates
SELECT store_id, bit_or(qty), bit_and(id), sum(amount::money), percentile_disc(0.5) WITHIN GROUP (ORDER BY amount), mode() WITHIN GROUP (ORDER BY qty),
  regr_count(qty, id), rank(3) WITHIN GROUP (ORDER BY qty), jsonb_object_agg(id, tier), max(tier), every(paid)
FROM f_sale GROUP BY 1;

-- name: variance-of-special-floats
-- floats: approximate
SELECT store_id, var_pop(k), stddev_samp(k), avg(r) FROM f_float WHERE store_id <> 5 AND id <> 9 GROUP BY 1;

-- name: error-float-sum-overflow
SELECT sum(k) FROM f_float, d_item WHERE id = 11;

-- name: sum-of-negative-zero
SELECT sum(k), sum(r), min(k), avg(k) FROM f_float WHERE id = 1;

-- name: styles-in-casts
SET DateStyle = 'SQL, DMY'; SET IntervalStyle = iso_8601; SET extra_float_digits = -3; SET bytea_output = escape; SET TIME ZONE -3.5;
SELECT t.id, instant::text, span::text, b::text, f.k::text, concat(instant, span), instant, span, b, f.k
FROM f_tick t JOIN f_thing USING (id) JOIN f_float f USING (id) WHERE instant::text NOT LIKE '09/03%' AND instant > '01/02/2024' AND f.k <> 0.30000000000000004::float8;

-- name: old-null-syntax
SET transform_null_equals = on;
SELECT id, k = NULL FROM f_odd WHERE k = 'x' OR k = NULL;

-- name: session-functions
SELECT pg_typeof(amount)::text, pg_typeof(tier)::text, pg_collation_for(note), current_setting('DateStyle'), count(*) FROM f_sale GROUP BY 1, 2, 3, 4;

-- name: enum-functions
SELECT id, tier::text, enum_range(tier, NULL)::text, ARRAY[tier], tier BETWEEN 'mid' AND 'High' FROM f_sale WHERE tier > 'low' AND tier::text <> 'mid';

-- name: text-search-and-json
SELECT id, doc ->> 'a', doc #> '{b,0}', doc @? '$.a', doc['b'], arr[1:1], raw -> 'z', to_tsvector('english', doc::text)::text FROM f_thing WHERE NOT doc ? 'q' AND doc < '{"z": 1, "y": 2, "x": 3}';

-- name: syntax-of-its-own
SELECT id, overlay(note PLACING 'x' FROM 2), note SIMILAR TO '%(a|e)%', note LIKE '%!%%' ESCAPE '!', qty BETWEEN SYMMETRIC 5 AND 2, paid IS UNKNOWN,
  CASE qty WHEN 3 THEN 'three' WHEN NULL THEN 'never' END, note IS NFC NORMALIZED, note LIKE ANY ('{p%,Q%}'), qty = ANY (ARRAY[id, 3]), @ qty, -qty::int2
FROM f_sale;

-- name: typmods-through-expressions
SELECT coalesce(amount, amount), nullif(amount, 0), amount::numeric(6, 1), note::char(3), (SELECT name FROM d_store WHERE store_id = 1), greatest(amount, amount) FROM f_sale;

-- name: transferred-constants
SELECT f.id, d.n FROM f_code f JOIN d_code d ON f.c = d.c JOIN d_code e ON e.vc = f.vc AND e.t = d.t WHERE d.c = 'ab ' AND e.vc >= 'ab';

-- name: transferred-wide-constants
SELECT f.id, d.label FROM f_int f JOIN d_int d ON f.i2 = d.i8 WHERE d.i8 IN (1, -1, 4294967297) AND d.i8 < 9000000000;

-- name: float-joins-integer
SELECT f.id, d.n FROM f_int f JOIN d_float d ON f.i8 = d.r OR f.i4 = d.k;

-- name: real-joins-double
SELECT f.id, d.n, f.k IN (SELECT r FROM d_float), f.r NOT IN (SELECT k FROM d_float WHERE k > 0) FROM f_float f LEFT JOIN d_float d ON f.k = d.r;

-- name: only-and-table
SELECT (SELECT count(*) FROM ONLY f_sale), (SELECT count(*) FROM (TABLE f_part_2024) t), (SELECT count(*) FROM f_sale TABLESAMPLE SYSTEM (100)), (SELECT count(*) FROM ONLY f_part);

-- name: catalog-joins-fact
SELECT t.typname, count(*) FROM pg_type t JOIN f_sale f ON t.oid = f.id GROUP BY 1;

-- name: calendar-fills-gaps
SELECT g::date, count(t.id) FROM generate_series(timestamptz '2024-03-08', '2024-03-12', '1 day') g LEFT JOIN f_tick t ON date_trunc('day', t.instant) = g GROUP BY 1 ORDER BY 1;

-- name: subqueries-in-odd-places
SELECT (SELECT max(k) FROM d_key) + id, sum((SELECT count(*) FROM f_return r WHERE r.sale_id = f.id)) FILTER (WHERE qty IN (SELECT k FROM d_key)),
  lag(id, (SELECT min(id) FROM f_gap)) OVER (ORDER BY id)
FROM f_sale f LEFT JOIN (VALUES ((SELECT min(v) FROM f_key)), (3)) v (x) ON x = id AND EXISTS (SELECT FROM d_store WHERE store_id = qty AND store_id <= x)
GROUP BY id ORDER BY (SELECT name FROM d_store WHERE store_id = id), id;

-- name: constant-functions-in-from
SELECT g, u, j.*, r.* FROM f_gap f JOIN generate_series(1, 5) g ON g = f.id, unnest('{a,b}'::text[]) u, jsonb_each('{"k": 1}') j,
  ROWS FROM (generate_series(1, 2), regexp_split_to_table('p q r', ' ')) WITH ORDINALITY r, current_date;

-- name: constant-table-construct
SELECT f.id, x.* FROM f_gap f JOIN json_to_recordset('[{"a": 2, "b": "x"}]') x (a int, b text) ON a = id;

-- name: window-frames
SELECT id, sum(qty) OVER (ORDER BY id ROWS BETWEEN 2 PRECEDING AND CURRENT ROW), last_value(note) OVER (w ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING),
  count(*) OVER (ORDER BY amount RANGE BETWEEN 5 PRECEDING AND 1 + 1.5 FOLLOWING EXCLUDE TIES), avg(qty) FILTER (WHERE paid) OVER (ORDER BY qty GROUPS 1 PRECEDING)
FROM f_sale WINDOW w AS (PARTITION BY store_id ORDER BY id);

-- name: moving-average-of-days
SELECT day, avg(count(*)) OVER (ORDER BY day RANGE interval '7 days' PRECEDING) FROM (SELECT instant::date AS day FROM f_tick) s GROUP BY day;

-- name: lateral-total-with-condition
SELECT d.name, a.n, b.* FROM d_store d JOIN LATERAL (SELECT count(*) AS n FROM f_sale f WHERE f.store_id = d.store_id) a ON a.n < 3
LEFT JOIN LATERAL (SELECT count(v) + 1, coalesce(sum(v), 0) FROM f_gap f WHERE f.store_id = d.store_id) b ON true
LEFT JOIN LATERAL (SELECT count(*) FROM f_key f WHERE f.k = a.n) c ON c.count > 0;

-- name: nested-json-of-top-rows
SELECT d.name, s.sales::text FROM d_store d LEFT JOIN LATERAL (
  SELECT json_agg(t) AS sales FROM (SELECT id, amount FROM f_sale f WHERE f.store_id = d.store_id ORDER BY amount DESC, id LIMIT 3) t) s ON true;

-- name: second-row-per-store
SELECT d.name, CASE WHEN d.store_id > 1 THEN (SELECT w FROM f_word f WHERE f.store_id = d.store_id AND d.label IS NOT NULL ORDER BY w DESC, id LIMIT 1 OFFSET 1) END,
  EXISTS (SELECT FROM f_sale f WHERE f.store_id = d.store_id LIMIT 1 OFFSET 2) FROM d_store d
WHERE 3 NOT IN (SELECT qty FROM f_sale f WHERE f.store_id = d.store_id ORDER BY id LIMIT 1);

-- name: error-interval-sum-overflow
SELECT sum(make_interval(months => i4)) FROM f_int WHERE store_id = 1;

-- name: subquery-guarded-by-subquery
SELECT CASE WHEN (SELECT count(*) FROM f_empty) > 0 THEN (SELECT 100 / count(*) FROM f_empty) END,
  coalesce((SELECT max(v) FROM f_gap), (SELECT 100 / count(*) FROM f_empty)),
  NOT EXISTS (SELECT FROM f_empty) OR (SELECT 100 / (SELECT count(*) FROM f_empty)) > 0;

-- name: division-by-subquery-that-no-row-reaches
SELECT id, CASE WHEN qty > 1000 THEN 1 / (SELECT count(*) FROM f_empty) END FROM f_sale
UNION ALL SELECT id, 1 / (SELECT count(*) FROM f_empty) FROM f_empty;

-- name: error-division-by-subquery
SELECT id, CASE WHEN qty > 10 THEN 1 / (SELECT count(*) FROM f_empty) END FROM f_sale;

-- name: exists-ignores-its-select-list
SELECT id, EXISTS (SELECT 1 / 0 FROM d_key) FROM f_sale f WHERE EXISTS (SELECT 1 / 0 FROM d_key WHERE k = f.id);

-- name: subquery-guarded-by-filter
SELECT sum((SELECT k FROM d_key WHERE k = f.id)) FILTER (WHERE id = 2) FROM f_sale f;

-- name: union-all-keeps-its-parts-in-order
SELECT array_agg(x) FROM (
  SELECT 'heading' AS x UNION ALL SELECT count(*)::text FROM f_big UNION ALL (SELECT note FROM f_sale ORDER BY id LIMIT 3)
  UNION ALL SELECT max(name) FROM d_store UNION ALL SELECT 'foot') s;

-- name: first-of-union-all
SELECT count(*) FROM f_big UNION ALL SELECT count(*) FROM d_store UNION ALL SELECT 5 LIMIT 1;

-- name: one-statement-timestamp
SELECT DISTINCT statement_timestamp() = x FROM (SELECT statement_timestamp() AS x FROM f_sale OFFSET 0) s;

-- name: name-made-from-text
SELECT w::name, count(*), max(w::name || 'x'), bool_or(w::name < 'b') FROM f_word GROUP BY 1 ORDER BY 1;

-- name: unread-distinct-on
SELECT id FROM f_gap, (SELECT DISTINCT ON (k) tag FROM d_key) s;

-- name: order-of-large-materialized-cte
WITH s AS MATERIALIZED (SELECT b.id * 100 + f.id AS id FROM f_big b, f_sale f ORDER BY b.v, 1) SELECT md5(string_agg(id::text, ',')) FROM s;

-- name: constant-group-over-join
SELECT DISTINCT date 'infinity' FROM d_store, f_gap;

-- name: negated-nan
SELECT -'NaN'::float8, -'NaN'::real, rank() OVER (ORDER BY id) FROM f_gap;
