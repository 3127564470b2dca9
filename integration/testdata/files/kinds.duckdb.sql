-- Run in DuckDB to write kinds.parquet, so that one file comes from another writer than
-- the library that reads it. kinds.sql has the same rows for PostgreSQL.
COPY (FROM (VALUES
  (1, true, (-128)::tinyint, 255::utinyint, 65535::usmallint, 4294967295::uinteger, 18446744073709551615::ubigint, 1.5::real, 'NaN'::double,
   -999.99::decimal(5,2), 12345678901234.5678::decimal(18,4), -1234567890123456789012345678.0123456789::decimal(38,10),
   'Éva "q"', '\x00\xFF'::blob, 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid, date '1969-12-31', time '23:59:59.999999',
   timestamp_ms '1969-12-31 23:59:59.999', timestamp '2024-02-29 12:00:00.000001', timestamp_ns '1969-12-31 23:59:59.999999',
   timestamptz '2024-06-01 12:00:00+02', interval '14 months 3 days 4.5 seconds', '{"b": 1,  "a": 2}'::json,
   [1, NULL, 3], ['a,b', NULL, ''], [[1], [], NULL, [2, NULL]],
   {'long': 1.50::decimal(4,2), 'b': e'x\n"y', 'at': timestamp '2024-01-02 03:04:05', 'f': 1e21::double, 'l': [{'k': true}]}, MAP {'zz': 1, 'y': NULL}),
  (2, false, 127, 0, 0, 0, 0, '-Infinity', -0.25, 0::decimal(5,2), -0.0001, 1, '', '', '00000000-0000-0000-0000-000000000000', 'infinity', '00:00',
   '2000-01-01', '-infinity', '2262-01-01', 'infinity', '0 days', '[]', [], [], [], {'long': NULL, 'b': NULL, 'at': NULL, 'f': NULL, 'l': []}, MAP {}),
  (3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)
) t(id, flag, i8, u8, u16, u32, u64, f32, f64, d5, d18, d38, label, raw, uid, day, clock, ms, us, ns, instant, span, doc, ints, texts, lists, rec, pairs)
) TO 'kinds.parquet';
