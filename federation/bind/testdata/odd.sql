-- name: using
SELECT * FROM t FULL JOIN u USING (k);

-- name: using-alias
SELECT x.k, x FROM (t RIGHT JOIN u USING (k)) x;

-- name: using-grouped
SELECT k + 1, count(*) FROM t FULL JOIN u USING (k) GROUP BY k;

-- name: outer-filters
SELECT * FROM (SELECT id, k, 7 AS seven FROM t WHERE id > 1) a FULL JOIN (SELECT k, coalesce(w, '') FROM u WHERE w <> 'uno') b ON a.k = b.k;

-- name: left-constant
SELECT id, one FROM t LEFT JOIN (SELECT k, 1 AS one FROM u WHERE w > 'p') b USING (k);

-- name: nested-join
SELECT t.id, u.w, x.id FROM t LEFT JOIN (u JOIN t x ON x.k = u.k AND x.id > 1) ON u.k = t.k;

-- name: lateral
SELECT id, w, e FROM t LEFT JOIN LATERAL (SELECT w FROM u WHERE u.k = t.k ORDER BY w LIMIT 1) x ON true, unnest(a) WITH ORDINALITY z(e, o);

-- name: whole-row
SELECT id, u, u IS NULL, row_to_json(u), (u).w FROM t LEFT JOIN u ON u.k = t.k;

-- name: whole-subquery
SELECT row_to_json(x), count(x.*) OVER () FROM (SELECT k AS "row", count(*) AS "N" FROM t GROUP BY k) x;

-- name: whole-function
SELECT g, id FROM t, generate_series(1, k) g;

-- name: sublinks
SELECT id, k IN (SELECT k FROM u), k > ALL (SELECT k FROM u WHERE k < 2), ARRAY(SELECT w FROM u WHERE u.k = t.k ORDER BY w DESC), EXISTS (SELECT FROM u WHERE u.k = t.id) FROM t;

-- name: row-sublinks
SELECT id, (k, s) IN (SELECT k, w FROM u), (k, s) <> ALL (SELECT k, w FROM u), (k, s) < (SELECT 1, 'b'::text), (k, s) >= (1, 'B') FROM t;

-- name: any-subquery-array
SELECT id FROM t WHERE k = ANY ((SELECT a FROM t WHERE id = 1)::integer[]) OR id = ANY (a);

-- name: outer-aggregate
SELECT k, (SELECT max(t.id) + count(*) FROM u WHERE u.k = t.k), (SELECT sum(y) FROM (SELECT t.k AS y FROM u) z) FROM t GROUP BY k;

-- name: ctes
WITH a AS (SELECT k, count(*) AS n FROM t GROUP BY k), b AS (SELECT * FROM a WHERE n > 0), unused AS (SELECT 1) SELECT * FROM a, b x, b y WHERE x.k = y.k;

-- name: recursive
WITH RECURSIVE r(n, p) AS (SELECT id, v FROM t WHERE id = 1 UNION ALL SELECT id, t.v FROM r JOIN t ON id = r.n + 1) SELECT * FROM r;

-- name: recursive-cycle
WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT k FROM r JOIN t ON id = r.n) CYCLE n SET seen USING path SELECT * FROM r;

-- name: set-operations
SELECT k, v FROM t UNION SELECT k, w FROM u UNION SELECT 1.5, NULL EXCEPT ALL (SELECT 1, 'x' INTERSECT SELECT 1, 'x') ORDER BY 1, 2 LIMIT 6;

-- name: values
SELECT * FROM t JOIN (VALUES (1, 'a'), (2.5, NULL)) x(k, z) USING (k);

-- name: functions
SELECT id, e.*, r.* FROM t, json_each(j) e, json_to_record(j) r(a integer, b json), ROWS FROM (generate_series(1, 2), unnest('{x}'::text[])), coalesce(k, 1), current_date;

-- name: field
SELECT (json_each_text(j)).key, (information_schema._pg_expandarray(a)).n FROM t;

-- name: set-targets
SELECT id, unnest(a), generate_series(1, 2) FROM t ORDER BY id DESC LIMIT 3;

-- name: unread-set
SELECT count(*) FROM (SELECT unnest(a) FROM t) x;

-- name: grouping-sets
SELECT k, v, k + 1, GROUPING(k, v), count(*), sum(k) FROM t GROUP BY ROLLUP (k, v), CUBE (m), GROUPING SETS ((), (k + 1));

-- name: grouping-distinct
SELECT k, 'x' AS c, count(*) FROM t GROUP BY DISTINCT ROLLUP (k, 2), ROLLUP (k);

-- name: dependence
SELECT id, s, j, a, m, count(*) FROM t JOIN u USING (k) GROUP BY id;

-- name: constant-keys
SELECT 5, 'a', count(*) FROM t WHERE id > 9 GROUP BY 1, 2 ORDER BY 1, 2;

-- name: boolean-key
SELECT b AND true, n FROM (SELECT k = 1 AND id = 1 AS b, count(*) AS n FROM t GROUP BY 1) x;

-- name: unread-aggregate
SELECT 1 FROM (SELECT count(*) FROM t) x;

-- name: aggregates
SELECT string_agg(DISTINCT s, ',' ORDER BY s DESC), array_agg(id ORDER BY d NULLS FIRST) FILTER (WHERE id > 1), percentile_cont(0.5) WITHIN GROUP (ORDER BY n), rank(2) WITHIN GROUP (ORDER BY k), count(DISTINCT (k, v)) FROM t;

-- name: windows
SELECT k, sum(sum(id)) OVER (ORDER BY k ROWS 1 PRECEDING), count(*) OVER (ORDER BY k RANGE BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING EXCLUDE TIES), lag(k) OVER w FROM t GROUP BY k WINDOW w AS (PARTITION BY k > 0 ORDER BY k DESC);

-- name: distinct
SELECT DISTINCT k, k, v FROM t ORDER BY v, k;

-- name: distinct-on
SELECT DISTINCT ON (k) id FROM t ORDER BY k, id DESC;

-- name: ties
SELECT k FROM t ORDER BY k FETCH FIRST 1 ROW WITH TIES;

-- name: order-kept
SELECT id * 2 FROM (SELECT id FROM t ORDER BY s DESC LIMIT 3 OFFSET 1) x WHERE id > 0;

-- name: no-columns
SELECT FROM t, (SELECT) x;

-- name: view
SELECT * FROM tv, pg_roles r, pg_am WHERE r.oid = 10 AND pg_am.tableoid = 'pg_am'::regclass;

-- name: sample
SELECT id FROM ONLY t TABLESAMPLE bernoulli (50) REPEATABLE (1);

-- name: constants
SELECT -1, -2147483648, 1e300, -0.000001, 1e-200, 'NaN'::numeric, '-Infinity'::numeric, 1.5::real, '-0'::float8, '\x00ff'::bytea, interval '-1 mon 2 days', interval '1' day, time '1:02', timestamptz '2020-01-01 10:00+02', '', 'n'::name, '{{1,NULL},{3,4}}'::int2[], '{1.5,-2}'::numeric[], '{"a b",""}'::text[], '{ok}'::mood[], '{1 day}'::interval[], 'ab'::char(4), B'101', '{"$1": "\\"}'::jsonb, '::1'::inet, 'c'::"char", NULL FROM u;

-- name: lists
SELECT id, v IN ('x', 'z'), k NOT IN (1, NULL), m IN ('ok', 'Happy "x"'), m > 'sad', s = ANY ('{a,"it''s \\"}'), k IN (id, 2), k = ANY ('{}'), k = ALL (NULL), n IN (0, 1.5), s LIKE ANY (ARRAY['a%', v]) FROM t;

-- name: conditionals
SELECT CASE k WHEN 1 THEN v WHEN 2 THEN CASE v WHEN 'x' THEN v END END, CASE floor(random()) WHEN 0 THEN id END, NULLIF(v, 'x'), GREATEST(n, n), COALESCE(c, c), c, k IS DISTINCT FROM 1, k > 1 IS NOT FALSE, k > 1 IS UNKNOWN, - k, "select", "a b(" FROM t;

-- name: syntax
SELECT extract(year FROM d), substring(s FROM 1 FOR 2), trim(s), s SIMILAR TO 'a%', d AT TIME ZONE 'UTC', make_interval(days => k), concat('a', k), concat(VARIADIC a), pg_typeof('x'), a[1], a[1:1], ARRAY[k, 1], a::text[], xmlelement(name "a $1", s)::text, current_user, now() = current_timestamp, m::text, normalize(s, NFC) FROM t;

-- name: xmltable
SELECT id, x.* FROM t, XMLTABLE('/r' PASSING xmlelement(name r, k) COLUMNS z text PATH '.', o FOR ORDINALITY) x;

-- name: collations
SELECT id, s < 'a' COLLATE "C", cs < 'a', cs COLLATE "default" < 'a', upper(cs || s), f = 'A', (SELECT min(s COLLATE "C") FROM t) FROM t ORDER BY s COLLATE "C";

-- name: long-names
SELECT "((((((((((((((((((((((((((((((((((((((((((((((((((".id AS "a b c d e f g h i j k l m n o p q r s t u v w x y z 1 2 3" FROM t "((((((((((((((((((((((((((((((((((((((((((((((((((";
