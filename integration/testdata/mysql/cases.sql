-- product is in one MariaDB database, sale and large_sale on three; customer and f_visit are in PostgreSQL.

-- name: every-type-single
select * from product order by id;

-- name: every-type-sharded
select * from sale order by id;

-- name: no-columns
select (select count(*) from sale), (select count(*) from product), (select count(*) from sale where code = 'ab');

-- name: equality-minds-case-and-blanks
select id from product where code = 'ab' or name = 'cafe';

-- name: inequality-minds-case-and-blanks
select id from product where code <> 'ab' and not (name in ('cafe', 'CAFÉ'));

-- name: text-outside-the-character-set
select id from product where name in ('😀', '€', '日本');

-- name: like
select id, code like 'a%' from product where code not like 'A%' and name like '_af%';

-- name: linguistic-order
select code from sale where code > 'ab' order by code, id;

-- name: groups-mind-case
select code, count(*), sum(amount), avg(quantity), max(transit) from sale group by code;

-- name: enum-and-set-are-text
select size, tags from product where size <> 'SMALL' and tags like '%e%' order by size, id;

-- name: two-digit-year
select id from product where model > 70;

-- name: fractions
select id from sale where quantity < 2.5 and amount >= 9.985;

-- name: unsigned
select id, product_id + 1 from sale where product_id > 18446744073709551614 or customer_id > 2147483647 or customer_id > -1 and id = 1;

-- name: time-zone
set timezone = 'America/New_York';
select id, sold, shipped from sale where sold >= date '2024-03-10' and sold < '2024-06-01 08:00:00.4' or sold > shipped;

-- name: dates-against-timestamps
select id from product where launched < date '2019-03-01' + interval '1 year' and launched > '-infinity';

-- name: booleans-and-bytes
select id from sale where not gift and receipt <> 'a' or receipt = 'a';

-- name: json
select id, details -> 'by', details @> '{"rank": 1.5}', flags & b'0011' from product;

-- name: dimension-by-text
select /*+ BROADCAST(p) */ p.id, count(*) from f_visit v join product p on p.code = v.code group by p.id;

-- name: dimension-by-unsigned-key
select p.size, count(*), sum(p.price) from f_visit v left join product p on p.id = v.product_id group by p.size;

-- name: dimension-by-date
select v.id, p.id from f_visit v join product p on p.launched = v.day;

-- name: sharded-dimension
select /*+ BROADCAST(s) */ s.id, count(*) from f_visit v join sale s on s.code = v.code group by s.id;

-- name: single-fact
select /*+ BROADCAST(c) */ c.name, p.id from product p join customer c on c.favourite = p.code;

-- name: sharded-fact-by-text
select /*+ BROADCAST(c) */ c.name, s.id from sale s join customer c on c.favourite = s.code;

-- name: star
select /*+ BROADCAST(c, p) */ c.name, p.size, sum(s.amount), sum(s.quantity * p.price)
from sale s join customer c on c.id = s.customer_id join product p on p.id = s.product_id
where p.stocked <> 0 group by 1, 2 order by 1, 2;

-- name: no-keys
select /*+ BROADCAST(c) */ count(*) from sale s join customer c on c.id = s.customer_id where c.name = 'ann';

-- name: anti-join
select id from sale s where not exists (select from product p where p.code = s.code);

-- name: self-join
select a.id, b.id from sale a join sale b on a.code = b.code and a.id < b.id;

-- name: view
select p.name, l.amount from large_sale l join product p on p.id = l.product_id;

-- name: window
select id, rank() over (partition by product_id order by amount desc, id) from sale order by id limit 7;
