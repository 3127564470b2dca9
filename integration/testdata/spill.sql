-- name: self-join
SELECT count(*), max(b.note), sum(length(a.note)) FROM f_event a JOIN f_event b ON b.id = a.other;

-- name: underestimated-full-join
SELECT count(*), count(a.id), max(b.note)
FROM (SELECT * FROM f_event WHERE id % 3 > 0) a FULL JOIN (SELECT * FROM f_event WHERE id + 0 = id * 1) b ON b.id = a.other;

-- name: many-groups
SELECT count(*), max(n), min(note) FROM (SELECT note, other, count(*) AS n FROM f_event GROUP BY 1, 2) groups;

-- name: sort
SELECT id, note FROM f_event ORDER BY other, id OFFSET 299990;

-- name: broadcast-that-does-not-fit
SELECT /*+ BROADCAST(d_wide) */ count(*), max(d_wide.note) FROM f_event JOIN d_wide ON d_wide.id = other;

-- name: one-key-that-does-not-fit
SELECT /*+ SHUFFLE_HASH(a) */ count(*), max(a.note), max(b.note), sum(b.other + b.hot) FROM f_event a JOIN f_event b ON b.id = a.hot;
