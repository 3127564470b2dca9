CREATE TABLE kinds (
  id integer, flag boolean, i8 smallint, u8 smallint, u16 integer, u32 bigint, u64 numeric(20,0), f32 real, f64 double precision,
  d5 numeric(5,2), d18 numeric(18,4), d38 numeric(38,10), label text, raw bytea, uid uuid, day date, clock time,
  ms timestamp, us timestamp, ns timestamp, instant timestamptz, span interval, doc json,
  ints integer[], texts text[], lists jsonb, rec jsonb, pairs jsonb);
INSERT INTO kinds VALUES
  (1, true, -128, 255, 65535, 4294967295, 18446744073709551615, 1.5, 'NaN',
   -999.99, 12345678901234.5678, -1234567890123456789012345678.0123456789,
   'Éva "q"', '\x00ff', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '1969-12-31', '23:59:59.999999',
   '1969-12-31 23:59:59.999', '2024-02-29 12:00:00.000001', '1969-12-31 23:59:59.999999',
   '2024-06-01 12:00:00+02', '14 months 3 days 4.5 seconds', '{"b": 1,  "a": 2}',
   '{1,NULL,3}', '{"a,b",NULL,""}', '[[1],[],null,[2,null]]',
   '{"long":1.50,"b":"x\n\"y","at":"2024-01-02T03:04:05","f":1e21,"l":[{"k":true}]}', '{"zz":1,"y":null}'),
  (2, false, 127, 0, 0, 0, 0, '-Infinity', -0.25, 0, -0.0001, 1, '', '', '00000000-0000-0000-0000-000000000000', 'infinity', '00:00',
   '2000-01-01', '-infinity', '2262-01-01', 'infinity', '0 days', '[]', '{}', '{}', '[]',
   '{"long":null,"b":null,"at":null,"f":null,"l":[]}', '{}');
INSERT INTO kinds (id) VALUES (3);
