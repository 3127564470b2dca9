-- Queries in the styles of BI tools and analysts, over the TPC-H tables.

-- name: metabase_star_by_month
-- Metabase:: userID: 7 queryType: MBQL queryHash: 3f1c9a0b7d5e4c21
SELECT CAST(DATE_TRUNC('month', "lineitem"."l_shipdate") AS date) AS "l_shipdate",
       "part__via__l_partkey"."p_mfgr" AS "part__via__l_partkey__p_mfgr",
       COUNT(*) AS "count",
       SUM("lineitem"."l_extendedprice") AS "sum",
       AVG("lineitem"."l_discount") AS "avg"
FROM "lineitem"
LEFT JOIN "part" AS "part__via__l_partkey" ON "lineitem"."l_partkey" = "part__via__l_partkey"."p_partkey"
LEFT JOIN "supplier" AS "supplier__via__l_suppkey" ON "lineitem"."l_suppkey" = "supplier__via__l_suppkey"."s_suppkey"
WHERE ("supplier__via__l_suppkey"."s_acctbal" > 0)
  AND (("lineitem"."l_shipmode" = 'AIR') OR ("lineitem"."l_shipmode" = 'RAIL'))
  AND (("part__via__l_partkey"."p_container" <> 'SM BOX') OR ("part__via__l_partkey"."p_container" IS NULL))
GROUP BY CAST(DATE_TRUNC('month', "lineitem"."l_shipdate") AS date), "part__via__l_partkey"."p_mfgr"
ORDER BY CAST(DATE_TRUNC('month', "lineitem"."l_shipdate") AS date) ASC, "part__via__l_partkey"."p_mfgr" ASC;

-- name: metabase_filter_after_summarize
-- Metabase:: userID: 12 queryType: MBQL queryHash: c57b02e9f6a3d184
SELECT "source"."Part__p_brand" AS "Part__p_brand", "source"."bin" AS "bin", "source"."sum" AS "sum",
       CAST("source"."returned" AS DOUBLE PRECISION) / NULLIF(CAST("source"."count" AS DOUBLE PRECISION), 0.0) AS "Return rate"
FROM (SELECT "source"."Part__p_brand" AS "Part__p_brand",
             FLOOR(("source"."l_quantity" / 12.5)) * 12.5 AS "bin",
             COUNT(*) AS "count",
             SUM("source"."Net revenue") AS "sum",
             SUM(CASE WHEN "source"."l_returnflag" = 'R' THEN 1 ELSE 0.0 END) AS "returned"
      FROM (SELECT "lineitem"."l_quantity" AS "l_quantity", "lineitem"."l_returnflag" AS "l_returnflag",
                   "lineitem"."l_extendedprice" * (1 - "lineitem"."l_discount") AS "Net revenue",
                   "Part"."p_brand" AS "Part__p_brand"
            FROM "lineitem"
            LEFT JOIN "part" AS "Part" ON "lineitem"."l_partkey" = "Part"."p_partkey") AS "source"
      GROUP BY "source"."Part__p_brand", FLOOR(("source"."l_quantity" / 12.5)) * 12.5
      ORDER BY "source"."Part__p_brand" ASC, FLOOR(("source"."l_quantity" / 12.5)) * 12.5 ASC) AS "source"
WHERE "source"."count" > 100
ORDER BY "source"."sum" DESC, "source"."Part__p_brand" ASC, "source"."bin" ASC
LIMIT 50;

-- name: metabase_drill_through_rows
-- Metabase:: userID: 3 queryType: MBQL queryHash: e4426fa1c09b5d78
SELECT "lineitem"."l_orderkey" AS "l_orderkey", "lineitem"."l_linenumber" AS "l_linenumber",
       "lineitem"."l_shipdate" AS "l_shipdate", "lineitem"."l_extendedprice" AS "l_extendedprice",
       "lineitem"."l_shipinstruct" AS "l_shipinstruct", "lineitem"."l_comment" AS "l_comment",
       "Part"."p_name" AS "Part__p_name", "Supplier"."s_name" AS "Supplier__s_name"
FROM "lineitem"
LEFT JOIN "part" AS "Part" ON "lineitem"."l_partkey" = "Part"."p_partkey"
LEFT JOIN "supplier" AS "Supplier" ON "lineitem"."l_suppkey" = "Supplier"."s_suppkey"
WHERE ("Part"."p_mfgr" = 'Manufacturer#3') AND "lineitem"."l_shipdate" BETWEEN date '1995-01-01' AND date '1995-12-31'
ORDER BY "lineitem"."l_shipdate" DESC, "lineitem"."l_orderkey" ASC, "lineitem"."l_linenumber" ASC
LIMIT 2000;

-- name: superset_virtual_dataset_time_grain
SELECT DATE_TRUNC('month', l_shipdate) AS l_shipdate, r_name AS r_name,
       sum(net) AS "SUM(net)", COUNT(DISTINCT l_orderkey) AS "COUNT_DISTINCT(l_orderkey)"
FROM (SELECT l.*, s.s_name, n.n_name, r.r_name, l.l_extendedprice * (1 - l.l_discount) AS net
      FROM lineitem l
      JOIN supplier s ON s.s_suppkey = l.l_suppkey
      JOIN nation n ON n.n_nationkey = s.s_nationkey
      JOIN region r ON r.r_regionkey = n.n_regionkey) AS virtual_table
WHERE l_shipdate >= TO_DATE('1994-01-01', 'YYYY-MM-DD') AND l_shipdate < TO_DATE('1997-01-01', 'YYYY-MM-DD')
  AND r_name IN ('ASIA', 'EUROPE', 'AMERICA')
GROUP BY DATE_TRUNC('month', l_shipdate), r_name
ORDER BY "SUM(net)" DESC, 1, 2
LIMIT 10000;

-- name: superset_table_second_page
SELECT p_type AS p_type, count(*) AS count, max(l_receiptdate - l_shipdate) AS "Worst transit (days)",
       round(100.0 * sum(CASE WHEN l_receiptdate > l_commitdate THEN 1 ELSE 0 END) / count(*), 2) AS "% late"
FROM (SELECT * FROM lineitem JOIN part ON p_partkey = l_partkey) AS virtual_table
WHERE p_name ILIKE '%RED%' AND (l_shipmode NOT IN ('MAIL', 'FOB'))
GROUP BY p_type
HAVING (count(*) > 5)
ORDER BY count DESC, p_type ASC
LIMIT 25 OFFSET 25;

-- name: grafana_time_group_by_metric
SELECT floor(extract(epoch from l_shipdate)/604800)*604800 AS "time",
       n_name AS metric,
       sum(l_quantity) AS "units"
FROM lineitem
JOIN supplier ON s_suppkey = l_suppkey
JOIN nation ON n_nationkey = s_nationkey
WHERE l_shipdate BETWEEN '1996-01-01T00:00:00Z' AND '1996-12-31T23:59:59.999Z'
  AND n_name IN ('FRANCE','GERMANY','JAPAN','UNITED STATES')
GROUP BY 1, 2
ORDER BY 1, 2;

-- name: tableau_year_quarter_crosstab
SELECT CAST("part"."p_mfgr" AS TEXT) AS "p_mfgr",
       CAST(TRUNC(EXTRACT(QUARTER FROM "orders"."o_orderdate")) AS INTEGER) AS "qr:o_orderdate:ok",
       SUM(("lineitem"."l_extendedprice" * (1 - "lineitem"."l_discount"))) AS "sum:Calculation_5521094:ok",
       SUM(CAST(1 AS BIGINT)) AS "cnt:lineitem_7C1E:ok",
       CAST(TRUNC(EXTRACT(YEAR FROM "orders"."o_orderdate")) AS INTEGER) AS "yr:o_orderdate:ok"
FROM "lineitem" "lineitem"
  INNER JOIN "orders" "orders" ON ("lineitem"."l_orderkey" = "orders"."o_orderkey")
  LEFT JOIN "part" "part" ON ("lineitem"."l_partkey" = "part"."p_partkey")
WHERE (("orders"."o_orderdate" >= (DATE '1993-01-01'))
  AND (CASE WHEN (CAST("orders"."o_orderpriority" AS TEXT) IN ('4-NOT SPECIFIED', '5-LOW')) THEN FALSE ELSE TRUE END))
GROUP BY 1, 2, 5
ORDER BY 5 ASC NULLS FIRST, 2 ASC NULLS FIRST, 1 ASC NULLS FIRST;

-- name: tableau_top_n_with_table_total
SELECT "supplier"."s_name" AS "s_name",
       DATE_TRUNC( 'YEAR', CAST("lineitem"."l_shipdate" AS TIMESTAMP) ) AS "tyr:l_shipdate:ok",
       ROUND(100 * SUM("lineitem"."l_extendedprice") / MIN("t1"."__measure__0"), 6) AS "usr:Share:ok"
FROM "lineitem" "lineitem"
  INNER JOIN "supplier" "supplier" ON ("lineitem"."l_suppkey" = "supplier"."s_suppkey")
  INNER JOIN (
    SELECT "supplier"."s_name" AS "s_name", SUM("lineitem"."l_extendedprice") AS "$__alias__0"
    FROM "lineitem" "lineitem"
      INNER JOIN "supplier" "supplier" ON ("lineitem"."l_suppkey" = "supplier"."s_suppkey")
    GROUP BY 1
    ORDER BY 2 DESC NULLS LAST, 1 ASC NULLS FIRST
    LIMIT 10
  ) "t0" ON ("supplier"."s_name" = "t0"."s_name")
  CROSS JOIN (
    SELECT SUM("lineitem"."l_extendedprice") AS "__measure__0"
    FROM "lineitem" "lineitem"
    HAVING (COUNT(1) > 0)
  ) "t1"
GROUP BY 1, 2
ORDER BY 1 ASC NULLS FIRST, 2 ASC NULLS FIRST;

-- name: tableau_grand_total_of_nothing
SELECT SUM("lineitem"."l_quantity") AS "sum:l_quantity:ok", COUNT(DISTINCT "part"."p_brand") AS "ctd:p_brand:ok"
FROM "lineitem" "lineitem"
  INNER JOIN "part" "part" ON ("lineitem"."l_partkey" = "part"."p_partkey")
WHERE (STRPOS(CAST(LOWER(CAST("part"."p_name" AS TEXT)) AS TEXT), CAST(E'no such\tcolour' AS TEXT)) > 0)
HAVING (COUNT(1) > 0);

-- name: powerbi_directquery_nested_rows
select "_"."c_mktsegment", "_"."o_orderpriority", "_"."a0", "_"."a1"
from (
    select "rows"."c_mktsegment" as "c_mktsegment", "rows"."o_orderpriority" as "o_orderpriority",
        sum(cast("rows"."o_totalprice" as decimal)) as "a0",
        count(distinct("rows"."o_clerk")) + max(case when "rows"."o_clerk" is null then 1 else 0 end) as "a1"
    from (
        select "_"."o_orderpriority", "_"."o_totalprice", "_"."o_clerk", "_"."c_mktsegment"
        from (
            select "$Outer"."o_orderpriority", "$Outer"."o_totalprice", "$Outer"."o_clerk", "$Outer"."o_orderdate", "$Inner"."c_mktsegment"
            from "orders" "$Outer"
            left outer join "customer" "$Inner" on ("$Outer"."o_custkey" = "$Inner"."c_custkey")
        ) "_"
        where "_"."o_orderdate" < timestamp '1996-01-01 00:00:00' and "_"."o_orderdate" >= timestamp '1995-01-01 00:00:00'
    ) "rows"
    group by "c_mktsegment", "o_orderpriority"
) "_"
where not "_"."a0" is null or not "_"."a1" is null
order by "_"."c_mktsegment", "_"."o_orderpriority"
limit 1000001;

-- name: dbt_staged_ctes_margin_mart
/* {"app": "dbt", "dbt_version": "1.9.0", "profile_name": "shop", "target_name": "prod", "node_id": "model.shop.fct_margin"} */
with lines as (
    select * from lineitem
),
costs as (
    select ps_partkey as part_key, ps_suppkey as supplier_key, ps_supplycost as unit_cost from partsupp
),
parts as (
    select p_partkey as part_key, split_part(p_type, ' ', 3) as material from part
),
joined as (
    select parts.material,
           date_part('year', lines.l_shipdate)::int as ship_year,
           (lines.l_extendedprice * (1 - lines.l_discount))::numeric(16, 4) as revenue,
           (costs.unit_cost * lines.l_quantity)::numeric(16, 4) as cost
    from lines
    inner join costs on lines.l_partkey = costs.part_key and lines.l_suppkey = costs.supplier_key
    inner join parts using (part_key)
),
final as (
    select md5(coalesce(cast(material as text), '') || '-' || coalesce(cast(ship_year as text), '')) as margin_id,
           material, ship_year, sum(revenue) as revenue,
           round(sum(revenue - cost) / nullif(sum(revenue), 0), 6) as margin
    from joined
    group by 1, 2, 3
)
select * from final order by material, ship_year;

-- name: sqlalchemy_inlined_params_and_exists
SELECT nation_1.n_name AS nation_1_n_name, count(orders.o_orderkey) AS count_1,
       coalesce(sum(orders.o_totalprice), 0) AS coalesce_1, bool_or(orders.o_orderstatus = 'P') AS bool_or_1
FROM orders JOIN customer ON customer.c_custkey = orders.o_custkey
JOIN nation AS nation_1 ON nation_1.n_nationkey = customer.c_nationkey
WHERE orders.o_orderdate >= '1995-03-01T00:00:00'::timestamp
  AND nation_1.n_regionkey = ANY (ARRAY[1,2,3])
  AND (EXISTS (SELECT 1 FROM lineitem
               WHERE lineitem.l_orderkey = orders.o_orderkey AND lineitem.l_receiptdate > lineitem.l_commitdate + 60))
GROUP BY nation_1.n_name
ORDER BY count_1 DESC, nation_1.n_name
 LIMIT 10 OFFSET 2;

-- name: cohort_retention_by_quarter
WITH activity AS (
  SELECT DISTINCT o_custkey, date_trunc('quarter', o_orderdate::timestamp)::date AS quarter
  FROM orders JOIN customer ON c_custkey = o_custkey
  WHERE c_mktsegment IN ('BUILDING', 'FURNITURE')
), aged AS (
  SELECT o_custkey, quarter, min(quarter) OVER (PARTITION BY o_custkey) AS cohort FROM activity
)
SELECT cohort,
       (extract(year FROM age(quarter::timestamp, cohort::timestamp)) * 4
        + extract(month FROM age(quarter::timestamp, cohort::timestamp)) / 3)::int AS quarters_since,
       count(*) AS active,
       round(count(*)::numeric / first_value(count(*)) OVER (PARTITION BY cohort ORDER BY quarter), 4) AS retention
FROM aged
GROUP BY cohort, quarter
ORDER BY cohort, quarters_since;

-- name: rollup_region_nation_year
SELECT r_name, n_name, extract(year FROM o_orderdate) AS year,
       grouping(r_name, n_name, extract(year FROM o_orderdate)) AS level,
       count(*) AS orders, count(DISTINCT c_custkey) AS buyers, sum(o_totalprice) AS booked, avg(o_totalprice) AS mean_order
FROM orders
JOIN customer ON c_custkey = o_custkey
JOIN nation ON n_nationkey = c_nationkey
JOIN region ON r_regionkey = n_regionkey
GROUP BY ROLLUP (r_name, n_name, extract(year FROM o_orderdate))
ORDER BY r_name NULLS LAST, n_name NULLS LAST, year NULLS LAST;

-- name: delivery_time_percentiles
SELECT r_name, l_shipmode,
       percentile_cont(0.5) WITHIN GROUP (ORDER BY l_receiptdate - o_orderdate) AS median_days,
       percentile_disc(ARRAY[0.9, 0.99]) WITHIN GROUP (ORDER BY l_receiptdate - o_orderdate) AS tail_days,
       mode() WITHIN GROUP (ORDER BY l_quantity) AS usual_quantity,
       round(stddev_samp(l_extendedprice), 4) AS price_spread
FROM lineitem
JOIN orders ON o_orderkey = l_orderkey
JOIN supplier ON s_suppkey = l_suppkey
JOIN nation ON n_nationkey = s_nationkey
JOIN region ON r_regionkey = n_regionkey
WHERE o_orderdate >= date '1997-01-01'
GROUP BY r_name, l_shipmode
ORDER BY r_name, l_shipmode;

-- name: scorecard_filters_and_distincts
SELECT p_brand,
       count(DISTINCT l_orderkey) AS orders,
       count(DISTINCT l_suppkey) FILTER (WHERE l_returnflag = 'R') AS suppliers_with_returns,
       count(DISTINCT (l_partkey, l_shipmode)) AS part_routes,
       sum(l_extendedprice) FILTER (WHERE p_size <= 10) AS small_part_sales,
       sum(l_extendedprice) FILTER (WHERE l_quantity > 50) AS oversize_sales,
       sum(DISTINCT p_size) AS size_checksum,
       round(sum(l_discount * l_quantity) / sum(l_quantity), 6) AS weighted_discount,
       bool_and(l_receiptdate > l_shipdate) AS dates_sane
FROM lineitem JOIN part ON p_partkey = l_partkey
WHERE l_shipdate >= date '1997-01-01'
GROUP BY p_brand
HAVING count(*) FILTER (WHERE l_discount >= 0.09) > 10
ORDER BY p_brand;

-- name: left_join_keeps_idle_customers
SELECT n_name, count(DISTINCT c_custkey) AS customers, count(o_orderkey) AS big_urgent_orders,
       count(*) FILTER (WHERE o_orderkey IS NULL) AS idle_customers,
       coalesce(sum(o_totalprice), 0) AS booked, max(o_orderdate) AS latest
FROM nation
LEFT JOIN customer ON c_nationkey = n_nationkey AND c_acctbal > 9900
LEFT JOIN orders ON o_custkey = c_custkey AND o_orderpriority = '1-URGENT' AND o_totalprice > 250000
GROUP BY n_name
ORDER BY n_name;

-- name: not_in_with_and_without_null
SELECT 'list has no null' AS variant, count(*) AS lines, sum(l_quantity) AS units
FROM lineitem
WHERE l_suppkey NOT IN (SELECT s_suppkey FROM supplier WHERE s_nationkey < 10)
UNION ALL
SELECT 'list has a null', count(*), sum(l_quantity)
FROM lineitem
WHERE l_suppkey NOT IN (SELECT CASE WHEN s_suppkey % 3 <> 0 THEN s_suppkey END FROM supplier WHERE s_nationkey < 10)
ORDER BY variant;

-- name: snowflake_trade_between_regions
SELECT seller_region.r_name AS exporter, buyer_region.r_name AS importer,
       seller_nation.n_nationkey = buyer_nation.n_nationkey AS domestic,
       count(*) AS lines, sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)) AS billed
FROM lineitem
JOIN part ON p_partkey = l_partkey
JOIN orders ON o_orderkey = l_orderkey
JOIN customer ON c_custkey = o_custkey
JOIN nation buyer_nation ON buyer_nation.n_nationkey = c_nationkey
JOIN region buyer_region ON buyer_region.r_regionkey = buyer_nation.n_regionkey
JOIN supplier ON s_suppkey = l_suppkey
JOIN nation seller_nation ON seller_nation.n_nationkey = s_nationkey
JOIN region seller_region ON seller_region.r_regionkey = seller_nation.n_regionkey
WHERE p_type ~ '(STEEL|COPPER)$' AND (c_mktsegment = 'AUTOMOBILE' OR l_quantity >= 45)
GROUP BY 1, 2, 3
ORDER BY 1, 2, 3;

-- name: jsonb_attribute_filter_and_document
WITH catalog AS (
  SELECT p_partkey, jsonb_build_object('brand', p_brand::text, 'colours', string_to_array(p_name, ' '),
                                       'pack', jsonb_build_object('size', p_size, 'kind', split_part(p_container, ' ', 2))) AS attrs
  FROM part
), sold AS (
  SELECT attrs ->> 'brand' AS brand, attrs #>> '{pack,kind}' AS kind, sum(l_quantity) AS units
  FROM lineitem JOIN catalog ON p_partkey = l_partkey
  WHERE (attrs -> 'colours' ?| ARRAY['navy', 'olive'] OR attrs @> '{"pack": {"kind": "DRUM"}}')
    AND (attrs #>> ARRAY['pack', 'size']::text[])::int >= 20
  GROUP BY 1, 2
)
SELECT brand, jsonb_object_agg(kind, units) AS units_by_pack, jsonb_agg(kind ORDER BY units DESC, kind) AS best_first
FROM sold
GROUP BY brand
ORDER BY brand;

-- name: lateral_largest_orders_per_region
SELECT r_name, big.*
FROM region
CROSS JOIN LATERAL (
  SELECT o_orderkey, c_name, o_orderdate, o_totalprice
  FROM orders JOIN customer ON c_custkey = o_custkey JOIN nation ON n_nationkey = c_nationkey
  WHERE n_regionkey = r_regionkey
  ORDER BY o_totalprice DESC, o_orderkey
  LIMIT 4
) big
ORDER BY r_name, o_totalprice DESC, o_orderkey;

-- name: full_join_year_over_year
WITH sales AS MATERIALIZED (
  SELECT p_type, extract(year FROM l_shipdate)::int AS year, sum(l_extendedprice) AS amount
  FROM lineitem JOIN part ON p_partkey = l_partkey
  WHERE l_quantity = 50 AND l_discount = 0 AND l_shipdate >= date '1996-01-01' AND l_shipdate < date '1998-01-01'
  GROUP BY 1, 2
)
SELECT p_type, earlier.amount AS amount_1996, later.amount AS amount_1997,
       CASE WHEN earlier.amount IS NULL THEN 'new' WHEN later.amount IS NULL THEN 'lost' ELSE 'kept' END AS movement,
       round(100 * (later.amount / earlier.amount - 1), 2) AS growth_pct
FROM (SELECT * FROM sales WHERE year = 1996) earlier
FULL JOIN (SELECT * FROM sales WHERE year = 1997) later USING (p_type)
ORDER BY p_type;

-- name: pareto_customer_deciles
WITH spend AS (
  SELECT c_custkey, c_name, sum(o_totalprice) AS total
  FROM customer JOIN orders ON o_custkey = c_custkey
  GROUP BY c_custkey, c_name
), bucketed AS (
  SELECT total, ntile(10) OVER (ORDER BY total DESC, c_custkey) AS decile FROM spend
)
SELECT decile, count(*) AS customers, min(total) AS entry_spend,
       round(100 * sum(sum(total)) OVER (ORDER BY decile) / (SELECT sum(o_totalprice) FROM orders), 3) AS cumulative_pct
FROM bucketed
GROUP BY decile
ORDER BY decile;

-- name: basket_pairs_fact_self_join
SELECT pa.p_mfgr AS first_maker, pb.p_mfgr AS second_maker, count(DISTINCT a.l_orderkey) AS shared_orders
FROM lineitem a
JOIN lineitem b ON b.l_orderkey = a.l_orderkey AND b.l_linenumber <> a.l_linenumber
JOIN part pa ON pa.p_partkey = a.l_partkey
JOIN part pb ON pb.p_partkey = b.l_partkey
WHERE pa.p_mfgr < pb.p_mfgr AND a.l_shipdate >= date '1998-01-01' AND b.l_shipdate >= date '1998-01-01'
GROUP BY 1, 2
ORDER BY shared_orders DESC, 1, 2;

-- name: recursive_calendar_and_set_operations
WITH RECURSIVE years(year) AS (
  SELECT 1993 UNION ALL SELECT year + 1 FROM years WHERE year < 1998
), buyers AS (
  SELECT extract(year FROM o_orderdate)::int AS year, o_custkey
  FROM orders JOIN customer ON c_custkey = o_custkey
  WHERE c_mktsegment = 'HOUSEHOLD'
), movement AS (
  SELECT 'retained' AS kind, * FROM (SELECT * FROM buyers INTERSECT SELECT year + 1, o_custkey FROM buyers) r
  UNION ALL
  SELECT 'gained', * FROM (SELECT * FROM buyers EXCEPT SELECT year + 1, o_custkey FROM buyers) g
  UNION ALL
  SELECT 'lost', * FROM (SELECT year + 1, o_custkey FROM buyers EXCEPT SELECT * FROM buyers) l
)
SELECT year, kind, count(o_custkey) AS customers
FROM movement RIGHT JOIN years USING (year)
GROUP BY year, kind
ORDER BY year, kind;
