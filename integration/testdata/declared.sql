-- Cases over the tables of declared_schema.sql.

-- name: join-in-any-case
SELECT v.id, u.login FROM f_x_visit v LEFT JOIN x_user u USING (login);

-- name: join-with-plain-text
SELECT v.id, u.login FROM f_x_visit v JOIN x_user u ON u.login = v.plain;

-- name: key-of-another-collation
SELECT v.id FROM f_x_visit v LEFT JOIN x_user u ON u.exact = v.login;

-- name: filter-in-any-case
SELECT id FROM f_x_visit WHERE login = 'Ann' OR login IN ('BOB', 'x');

-- name: constant-across-collations
SELECT v.id FROM f_x_visit v JOIN x_user u ON u.login = v.plain WHERE v.plain = 'ANN' AND u.login = 'ann';

-- name: groups-in-any-case
SELECT lower(login COLLATE "C"), count(*), (SELECT count(DISTINCT login) FROM f_x_visit) FROM f_x_visit GROUP BY login;

-- name: subqueries-in-any-case
SELECT id, login IN (SELECT login FROM x_user), (SELECT count(*) FROM x_user u WHERE u.exact = v.login),
  (SELECT town FROM x_user u WHERE u.login = v.plain)
FROM f_x_visit v WHERE login NOT IN (SELECT exact FROM x_user WHERE exact > 'b');

-- name: set-operations-in-any-case
SELECT count(*) FROM (SELECT login FROM f_x_visit UNION SELECT exact FROM x_user) s;

-- name: order-in-any-case
SELECT id FROM f_x_visit ORDER BY login, id DESC LIMIT 3;

-- name: order-of-declared-collations
SELECT array_agg(id ORDER BY bytes), array_agg(id ORDER BY town), array_agg(id ORDER BY town || plain), array_agg(id ORDER BY town::text) FROM f_x_visit;

-- name: top-of-declared-collations
(SELECT id FROM f_x_visit ORDER BY bytes LIMIT 2) UNION ALL (SELECT id FROM f_x_visit WHERE id <> 5 ORDER BY town DESC LIMIT 2)
UNION ALL (SELECT id FROM f_x_visit ORDER BY coalesce(town, 'Zz') LIMIT 2);

-- name: extremes-of-declared-collations
SELECT min(bytes), max(bytes), min(town), max(town), max(upper(bytes)), count(*) FILTER (WHERE town > 'Odense' AND bytes < 'b') FROM f_x_visit;

-- name: join-of-declared-collations
SELECT v.id, u.login FROM f_x_visit v JOIN x_user u ON u.town < v.town AND u.bytes > v.plain;

-- name: constant-across-an-equality
SELECT v.id FROM f_x_visit v JOIN x_user u ON u.bytes = v.plain WHERE u.bytes > 'C' AND v.plain < 'C';

-- name: error-conflicting-collations
SELECT id FROM f_x_visit WHERE bytes < town;

-- name: indexes-that-are-no-keys
SELECT count(*) FROM f_key LEFT JOIN x_partial USING (k) LEFT JOIN x_pair USING (k) LEFT JOIN x_parent USING (k);

-- name: error-subquery-on-inherited-key
SELECT (SELECT v FROM x_parent p WHERE p.k = f.k) FROM f_key f;

-- name: materialized-view
SELECT * FROM f_key JOIN x_frozen USING (k);

-- name: typmods-pass-through
SELECT * FROM f_x_typed;

-- name: odd-scales
SELECT hundreds, sum(hundreds), avg(tiny), sum(whole), max(tiny * hundreds), min(whole + tiny) FROM f_x_typed GROUP BY 1;

-- name: odd-scales-as-keys
SELECT a.id, b.id FROM f_x_typed a JOIN f_x_typed b ON a.hundreds = b.tiny OR a.whole = b.id
UNION ALL SELECT a.id, b.id FROM f_x_typed a JOIN f_x_typed b ON a.hundreds = b.tiny
UNION ALL SELECT a.id, b.id FROM f_x_typed a JOIN f_x_typed b USING (hundreds);

-- name: distinct-of-each-type
SELECT count(DISTINCT stamp), count(DISTINCT span), count(DISTINCT clock), count(DISTINCT zoned), count(DISTINCT bits), count(DISTINCT cash),
  count(DISTINCT letter), count(DISTINCT rank), count(DISTINCT ranks), count(DISTINCT during) FROM f_x_typed;

-- name: extremes-of-each-type
SELECT max(stamp), max(clock), min(zoned), max(cash), sum(cash), min(rank::"Tier"), max(ranks), min(ranks), avg(span) FROM f_x_typed;

-- name: top-of-each-type
(SELECT id FROM f_x_typed ORDER BY zoned, id LIMIT 1) UNION ALL (SELECT id FROM f_x_typed ORDER BY letter, id LIMIT 2)
UNION ALL (SELECT id FROM f_x_typed ORDER BY rank LIMIT 1) UNION ALL (SELECT id FROM f_x_typed ORDER BY ranks LIMIT 1)
UNION ALL (SELECT id FROM f_x_typed ORDER BY during DESC, id LIMIT 2) UNION ALL (SELECT id FROM f_x_typed ORDER BY cash, id LIMIT 1);

-- name: filters-on-each-type
SELECT id FROM f_x_typed
WHERE (stamp = '2024-01-01 00:00:00.6' OR bits = '101' OR cash < 0::money) AND (rank::"Tier" > 'low' OR 'low' = ANY (ranks)) AND twice < 7;

-- name: keys-finer-than-their-column
SELECT t.id, v.n FROM f_x_typed t JOIN (VALUES (1, timestamp '2024-01-01 00:00:00.6', 1250.0), (2, '2024-01-01 00:00:01', 1300)) v (n, stamp, hundreds)
USING (stamp, hundreds);

-- name: domain-over-enum-as-key
SELECT t.id, s.name FROM f_x_typed t JOIN d_store s ON s.tier = t.rank::"Tier";
