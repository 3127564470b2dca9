-- name: star
SELECT region, kind, count(*), sum(amount) FROM f_sale JOIN d_store USING (store_id) JOIN d_item USING (item_id) GROUP BY 1, 2;

-- name: blocks
SELECT /*+ BROADCAST(d_item) */ max(label), count(DISTINCT label) FROM f_sale JOIN d_item USING (item_id) WHERE store_id < 9;

-- name: unmatched
SELECT /*+ BROADCAST(i) */ i.item_id, count(s.id) FROM d_item i LEFT JOIN f_sale s ON s.item_id = i.item_id AND amount < 20
WHERE i.item_id % 40 = 0 GROUP BY 1;

-- name: few-rows
SELECT id, name FROM f_sale JOIN d_store USING (store_id) WHERE amount = 12.3;

-- name: self-join
SELECT /*+ SHUFFLE_HASH(b) */ a.id, b.id FROM f_sale a JOIN f_sale b ON b.id = a.item_id WHERE a.amount < 1 AND b.amount < 50;

-- name: top
SELECT id, amount, label FROM f_sale JOIN d_item USING (item_id) ORDER BY amount DESC, id LIMIT 20;

-- name: subquery
SELECT count(*) FROM f_sale WHERE amount > (SELECT avg(amount) FROM f_sale) AND store_id NOT IN (SELECT store_id FROM d_store);

-- name: window
SELECT name, rank() OVER (ORDER BY sum(amount)) FROM f_sale JOIN d_store USING (store_id) GROUP BY name;

-- name: companion-function
SELECT count(*) FROM f_sale JOIN d_store USING (store_id) WHERE amount < 2 AND initcap(name || id) ~ '1 ?[0-9]*7$';

-- name: export
SELECT id, name, amount FROM f_sale JOIN d_store USING (store_id) WHERE amount < 40;
