-- The tables that clients are tested on. Those named f_* are sharded by id.

CREATE TYPE tier AS ENUM ('basic', 'plus', 'flagship');

CREATE TABLE d_region (region_id integer PRIMARY KEY, region varchar(10) NOT NULL UNIQUE);
INSERT INTO d_region VALUES (1, 'north'), (2, 'south'), (3, 'Øst');

CREATE TABLE d_store (
    store_id integer PRIMARY KEY,
    name text NOT NULL,
    region_id integer REFERENCES d_region,
    code char(4),
    opened date,
    tier tier
);
COMMENT ON TABLE d_store IS 'Where things are sold';
COMMENT ON COLUMN d_store.name IS 'As on the shop''s sign';
INSERT INTO d_store
SELECT n, (ARRAY['apple', 'Banana', 'école', 'Zürich', 'o''clock'])[n % 5 + 1] || n, nullif(n % 4, 0), 'S' || n,
    date '2001-02-03' + 100 * n, (enum_range(NULL::tier))[n % 3 + 1]
FROM generate_series(1, 12) AS n;

CREATE VIEW d_flagship AS SELECT store_id, name FROM d_store WHERE tier = 'flagship';

CREATE TABLE d_salary (store_id integer PRIMARY KEY, salary money NOT NULL);
INSERT INTO d_salary SELECT n, 98765.25 + n FROM generate_series(1, 12) AS n;

CREATE TABLE f_sale (
    id bigint PRIMARY KEY,
    store_id integer,
    sold timestamptz NOT NULL,
    amount numeric(10, 2),
    quantity smallint,
    weight double precision,
    gift boolean,
    note text,
    tags text[],
    details jsonb,
    token uuid,
    signature bytea
);
INSERT INTO f_sale
SELECT n, nullif(n % 14, 0), timestamptz '2024-01-01 00:00+00' + n * interval '171 min 7.25 s', n * 37 % 10000 / 7.0, n % 9, n / 8.0,
    nullif(n % 3, 2) = 1, (ARRAY['plain', E'tab\tand\nline', 'a,"b"', '', 'ünï\'])[n % 6], ARRAY['t' || n % 3, NULL],
    jsonb_build_object('n', n), md5(n::text)::uuid, int4send(n)
FROM generate_series(1, 3000) AS n;

-- A scan of f_stuck gives no row until it is stopped, and one of f_endless never runs out.
CREATE VIEW f_stuck AS SELECT id, store_id FROM f_sale WHERE pg_sleep(600) IS NOT NULL;
CREATE VIEW f_endless AS SELECT generate_series(1, 1000000000000) AS id, 1 AS store_id;

ANALYZE;
