-- event is Parquet on S3, kinds a local Parquet file, and target a CSV file.
-- product is in MariaDB, and region in PostgreSQL.

-- name: every-type
select * from kinds order by id;

-- name: computing-on-every-type
select id, u64 + 1, d38 * d5, ints[3], cardinality(texts), rec->>'b', rec @> '{"long": 1.5}', pairs ? 'zz', day + span, doc->>'a'
from kinds order by id;

-- name: spreadsheet
select * from target order by region_id;

-- name: all-rows
select id, product_id, region_id, amount, label, at, year from event;

-- name: no-columns
select (select count(*) from event), (select count(*) from target), (select count(*) from kinds);

-- name: four-sources
select r.name, p.product, t.code, count(*), sum(e.amount), max(t.goal)
from event e join region r using (region_id) join product p using (product_id) join target t using (region_id)
group by 1, 2, 3 order by 1, 2, 3;

-- name: small-files-are-counted-once
select t.code, count(e.id), count(k.id) from target t full join event e using (region_id) left join kinds k on k.id = t.region_id
group by 1 order by 1;

-- name: folders-only
select year, count(*) from event where year <> 2023 group by 1 order by 1;

-- name: ranges
select count(*), sum(amount) from event
where id between 1999 and 4001 and amount >= 700.005 or at >= date '2024-12-25' or id in (7, 19999);

-- name: text-is-not-in-byte-order
select label, count(*) from event where label > 'b' or label = '' or label is null group by 1 order by 1;

-- name: keys
select e.id, e.label from event e join target t on e.id = t.region_id * 2000 order by 1;

-- name: keys-of-an-anti-join
select count(*) from event e where not exists (select from target t where e.id = t.region_id * 2000);

-- name: file-with-itself
select a.year, count(*), sum(b.amount) from event a join event b on a.id = b.id + 7000 group by 1 order by 1;

-- name: first-rows
select id, md5(payload) from event order by amount desc nulls last, id limit 5;

-- name: keys-of-other-types
select (select count(*) from event e join target t on e.amount = t.goal + 0.75),
  (select count(*) from event e join target t on e.at = t.due + interval '5 hours 9 minutes'),
  (select count(*) from event e join target t on e.id = t.goal),
  (select count(*) from event e join region r on e.year = r.region_id + 2023);
