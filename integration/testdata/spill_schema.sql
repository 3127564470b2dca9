-- Some 25 MB of rows. Four in five have the same value of hot.
CREATE TABLE f_event AS
	SELECT g AS id, (g::bigint * 7919 % 300000)::int AS other, CASE WHEN g % 5 = 0 THEN g ELSE 1 END AS hot,
		repeat(to_hex(g), 12) COLLATE "C" AS note
	FROM generate_series(1, 300000) g;
CREATE TABLE d_wide AS SELECT g AS id, repeat(to_hex(g), 20) COLLATE "C" AS note FROM generate_series(1, 70000) g;
ANALYZE;
