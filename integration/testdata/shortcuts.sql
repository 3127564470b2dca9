-- Queries on TPC-H's tables that take a shortcut of the planner or the operators, each with the rows that it could get wrong.

-- name: leaders-row-number
SELECT * FROM (
  SELECT c_nationkey, o_orderkey, row_number() OVER (PARTITION BY c_nationkey ORDER BY o_totalprice DESC, o_orderkey) AS n
  FROM orders JOIN customer ON c_custkey = o_custkey) t
WHERE n <= 3 ORDER BY 1, 3;

-- name: leaders-rank-keeps-ties
SELECT l_shipmode, n, count(*) FROM (
  SELECT l_shipmode, rank() OVER (PARTITION BY l_shipmode ORDER BY l_quantity) AS n FROM lineitem) t
WHERE n < 200 GROUP BY 1, 2 ORDER BY 1, 2;

-- name: leaders-nulls-first-and-last
SELECT * FROM (
  SELECT o_orderkey, row_number() OVER (ORDER BY nullif(o_orderkey % 1000, 1) DESC, o_orderkey) AS n FROM orders) t
WHERE n <= 80
UNION ALL
SELECT * FROM (
  SELECT o_orderkey, row_number() OVER (PARTITION BY nullif(o_orderstatus, 'P') ORDER BY nullif(o_custkey % 50, 0)::float8, o_orderkey) FROM orders) t (k, n)
WHERE n = 5 ORDER BY 1, 2;

-- name: leaders-distinct-on
SELECT DISTINCT ON (o_custkey) o_custkey, o_orderdate, o_orderkey FROM orders ORDER BY o_custkey, o_orderdate DESC, o_orderkey;

-- name: dependents-of-a-null-extended-key
SELECT c_custkey, c_name, upper(c_comment), c_acctbal, count(*) FROM orders LEFT JOIN customer ON c_custkey = o_custkey AND c_acctbal > 9000
GROUP BY 1, 2, 3, 4 ORDER BY 1;

-- name: dependents-of-a-distinct-column
SELECT s_name, s_phone, s_nationkey, sum(l_quantity) FROM lineitem JOIN supplier ON s_suppkey = l_suppkey GROUP BY 1, 2, 3 ORDER BY 1;

-- name: dependents-need-the-whole-key
SELECT ps_partkey, ps_availqty, count(*) FROM lineitem JOIN partsupp ON ps_partkey = l_partkey AND ps_suppkey = l_suppkey
WHERE l_partkey < 40 GROUP BY 1, 2 ORDER BY 1, 2;

-- name: dependents-not-of-a-key-with-spellings
SELECT round(l_tax * 0, l_linenumber)::text, round(l_tax * 0, l_linenumber) = 0, count(*) FROM lineitem
GROUP BY round(l_tax * 0, l_linenumber)::text, round(l_tax * 0, l_linenumber) ORDER BY 1;

-- name: dependents-computed-from-keys
SELECT md5(l_shipmode::text || l_linenumber), 'all' AS fixed, l_shipmode::text, l_linenumber, count(*) FROM lineitem GROUP BY 1, 2, 3, 4 ORDER BY 1;

-- name: case-as-filter
SELECT l_linenumber, sum(CASE WHEN l_linenumber < 3 THEN l_quantity ELSE 0 END), sum(CASE WHEN l_linenumber < 3 THEN 1 ELSE 0.000 END),
  sum(CASE WHEN l_linenumber > 5 THEN nullif(l_linenumber, 7) ELSE 0 END), avg(CASE WHEN l_tax > 0 THEN l_discount / l_tax END),
  count(CASE WHEN nullif(l_linenumber, 2) > 1 THEN 1 END), sum(CASE WHEN l_linenumber = 1 THEN l_orderkey::bigint ELSE 0 END)
FROM lineitem GROUP BY ROLLUP (1) ORDER BY 1;

-- name: case-as-filter-of-nothing
SELECT sum(CASE WHEN l_tax > 0 THEN 1 ELSE 0 END), max(CASE WHEN l_tax > 0 THEN l_shipdate END) FROM lineitem WHERE l_quantity > 1000;

-- name: distinct-lists-apart
SELECT nullif(l_returnflag, 'N'), count(DISTINCT l_orderkey), count(DISTINCT l_suppkey) FILTER (WHERE l_linenumber = 7),
  sum(DISTINCT nullif(p_size, 3)), avg(l_tax) FILTER (WHERE false), max(p_name)
FROM lineitem JOIN part ON p_partkey = l_partkey GROUP BY 1 ORDER BY 1;

-- name: distinct-lists-of-nothing
SELECT count(DISTINCT l_orderkey), sum(DISTINCT l_tax), count(*) FROM lineitem WHERE l_quantity > 1000;

-- name: lone-key-and-a-comparison
SELECT c_mktsegment, count(*) FROM lineitem
JOIN (SELECT o_orderkey, nullif(o_orderstatus, 'P') AS status, c_mktsegment FROM orders JOIN customer ON c_custkey = o_custkey) o
  ON o_orderkey = l_orderkey AND status = l_linestatus
GROUP BY 1 ORDER BY 1;

-- name: hashed-once-with-few-strangers
SELECT ps_suppkey % 7, sum(ps_supplycost) FROM lineitem JOIN partsupp ON ps_partkey = l_partkey AND ps_suppkey = l_suppkey
WHERE ps_availqty > 500 GROUP BY 1 ORDER BY 1;

-- name: hashed-twice-before-a-division
SELECT sum(ps_availqty), sum(100 / l_suppkey) FROM (SELECT l_partkey, l_suppkey - 1 AS l_suppkey FROM lineitem) l
JOIN (SELECT ps_partkey, ps_suppkey - 1 AS ps_suppkey, ps_availqty FROM partsupp WHERE ps_suppkey > 1) p
  ON ps_partkey = l_partkey AND ps_suppkey = l_suppkey;

-- name: division-before-a-look-up
SELECT 100 / (l_suppkey - 1), ps_availqty + 1 FROM lineitem
JOIN partsupp ON ps_partkey = l_partkey AND ps_suppkey = l_suppkey WHERE ps_suppkey * ps_availqty > ps_availqty;

-- name: combinations-of-dictionaries
SELECT coalesce(p_mfgr, '-') || l_shipmode || l_returnflag, p_container < l_shipinstruct, count(*)
FROM lineitem LEFT JOIN part ON p_partkey = l_partkey AND p_size > 10 GROUP BY 1, 2 ORDER BY 1, 2;

-- name: window-of-values-that-no-row-has
SELECT floor(100 / l_quantity), abs(7 / l_linenumber), count(*) FROM lineitem GROUP BY 1, 2 ORDER BY 1, 2;

-- name: cells-that-grow-and-give-way
SELECT count(*), sum(n), min(k), max(k) FROM (
  SELECT nullif(l_orderkey, 33) * CASE WHEN l_orderkey > 50000 THEN -1000 ELSE 1 END AS k, l_linestatus, count(*) AS n FROM lineitem GROUP BY 1, 2) t;

-- name: least-integers-beside-null
SELECT CASE l_linenumber WHEN 1 THEN NULL WHEN 2 THEN -9223372036854775807 - 1 ELSE l_linenumber * 1e15::bigint END,
  CASE l_linenumber % 3 WHEN 0 THEN NULL WHEN 1 THEN -2147483647 - 1 ELSE 2147483647 END, count(*)
FROM lineitem GROUP BY GROUPING SETS ((1), (2), (1, 2)) ORDER BY 1, 2, 3;

-- name: few-sums-past-64-bits
SELECT l_returnflag, sum(4398046511000 + l_orderkey::bigint), sum(9e18::bigint - l_orderkey), sum(-9e18::bigint + l_orderkey) FROM lineitem GROUP BY 1 ORDER BY 1;

-- name: totals-of-partitions
SELECT o_orderstatus, count(*), sum(round(o_totalprice / total, 8)), sum(peers), min(first), max(rows), sum(rich) FROM (
  SELECT o_orderstatus, o_totalprice, sum(o_totalprice) OVER (PARTITION BY nullif(o_custkey % 10, 3), o_orderstatus) AS total,
    count(nullif(o_shippriority, 0)) OVER (PARTITION BY o_custkey) AS peers, min(o_clerk) OVER (PARTITION BY o_orderdate) AS first,
    count(*) OVER () AS rows, avg(o_totalprice) FILTER (WHERE o_totalprice > 400000) OVER (PARTITION BY o_orderpriority) AS rich
  FROM orders) t
GROUP BY 1 ORDER BY 1;

-- name: totals-then-a-filter-and-a-join
SELECT c_name, o_orderkey, n FROM (SELECT o_custkey, o_orderkey, count(*) OVER (PARTITION BY o_orderdate) AS n FROM orders) t
JOIN customer ON c_custkey = o_custkey AND c_custkey < 5 WHERE o_orderkey % 2 = 0 ORDER BY 2;

-- name: totals-of-no-columns
SELECT n, count(*) FROM (SELECT count(*) OVER () AS n FROM orders) t GROUP BY 1;

-- name: totals-beside-a-running-sum
SELECT sum(a), sum(b) FROM (
  SELECT count(*) OVER (PARTITION BY o_custkey) AS a, count(*) OVER (PARTITION BY o_custkey ORDER BY o_orderdate) AS b FROM orders) t;
