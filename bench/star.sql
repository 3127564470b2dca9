-- Star queries over the Star Schema Benchmark's tables that differ from its own 13: few or no selective filters, many
-- groups, distinct counts, outer and semi joins. They have no hints, and each orders its rows fully.

-- name: no_filter
select d_year, s_region, sum(lo_revenue) as revenue, count(*) as lines
from lineorder
join dates on lo_orderdate = d_datekey
join supplier on lo_suppkey = s_suppkey
group by d_year, s_region
order by d_year, s_region;

-- name: weak_filters
select c_mktsegment, p_mfgr, sum(lo_revenue - lo_supplycost) as profit
from lineorder
join customer on lo_custkey = c_custkey
join part on lo_partkey = p_partkey
where c_region <> 'AFRICA' and p_size > 5
group by c_mktsegment, p_mfgr
order by c_mktsegment, p_mfgr;

-- name: top_customers
select c_name, c_nation, sum(lo_revenue) as revenue
from lineorder
join customer on lo_custkey = c_custkey
where lo_shipmode <> 'MAIL'
group by c_name, c_nation
order by revenue desc, c_name
limit 20;

-- name: many_groups
select p_brand1, s_city, sum(lo_quantity) as units, max(lo_revenue) as best
from lineorder
join part on lo_partkey = p_partkey
join supplier on lo_suppkey = s_suppkey
where s_region <> 'EUROPE'
group by p_brand1, s_city
order by units desc, best desc, p_brand1, s_city
limit 50;

-- name: distinct_buyers
select d_yearmonthnum, count(distinct lo_custkey) as buyers, count(distinct lo_orderkey) as orders
from lineorder
join dates on lo_orderdate = d_datekey
where d_year = 1995
group by d_yearmonthnum
order by d_yearmonthnum;

-- name: fact_columns
select lo_shipmode, lo_orderpriority, avg(lo_quantity) as mean_quantity, min(lo_extendedprice) as cheapest, count(*) as lines
from lineorder
join supplier on lo_suppkey = s_suppkey
where s_region = 'ASIA' and lo_tax < 6
group by lo_shipmode, lo_orderpriority
order by lo_shipmode, lo_orderpriority;

-- name: conditional_sums
select s_nation,
       sum(case when d_year = 1996 then lo_revenue else 0 end) as one_year,
       sum(case when d_sellingseason = 'Christmas' then lo_extendedprice * 0.01 * lo_discount else 0 end) as discounts
from lineorder
join dates on lo_orderdate = d_datekey
join supplier on lo_suppkey = s_suppkey
group by s_nation
order by s_nation;

-- name: two_dates
select ordered.d_month as ordered_in, due.d_month as due_in, count(*) as lines
from lineorder
join dates ordered on lo_orderdate = ordered.d_datekey
join dates due on lo_commitdate = due.d_datekey
where ordered.d_year = 1994 and due.d_weekdayfl = 1
group by ordered.d_month, due.d_month
order by ordered_in, due_in;

-- name: same_nation
select c_nation, sum(lo_revenue) as revenue
from lineorder
join customer on lo_custkey = c_custkey
join supplier on lo_suppkey = s_suppkey
where c_nation = s_nation and c_mktsegment <> 'BUILDING'
group by c_nation
order by c_nation;

-- name: left_join
select coalesce(c_nation, 'elsewhere') as nation, count(*) as lines, sum(lo_quantity) as units
from lineorder
left join customer on lo_custkey = c_custkey and c_region = 'AMERICA'
group by coalesce(c_nation, 'elsewhere')
order by lines desc, units desc;

-- name: semi_join
select lo_discount, count(*) as lines, sum(lo_revenue) as revenue
from lineorder
where lo_partkey in (select p_partkey from part where p_name like '%green%')
  and lo_suppkey not in (select s_suppkey from supplier where s_nation = 'FRANCE')
group by lo_discount
order by lo_discount;

-- name: top_rows
select lo_ordtotalprice, lo_revenue, c_name, d_date
from lineorder
join customer on lo_custkey = c_custkey
join dates on lo_orderdate = d_datekey
where c_mktsegment = 'MACHINERY'
order by lo_ordtotalprice desc, lo_revenue desc, c_name, d_date
limit 100;
