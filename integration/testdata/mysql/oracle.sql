-- The tables of rows.sql as clients should see them.
CREATE TABLE product (
  id numeric(20,0), code varchar(10), name varchar(20), size text,
  tags text, price numeric(10,2), weight real, stocked smallint, launched date, model smallint, details jsonb, flags bit(4));
CREATE TABLE sale (
  id int, product_id numeric(20,0), code varchar(10), customer_id bigint, quantity smallint, amount numeric(12,2),
  sold timestamptz, shipped timestamp, transit interval, gift boolean, receipt bytea);
CREATE VIEW large_sale AS SELECT id, product_id, amount FROM sale WHERE amount > 10;
