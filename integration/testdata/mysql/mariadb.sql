-- The tables of rows.sql in MariaDB, whose text ignores case, accents and trailing blanks.
CREATE TABLE product (
  id bigint unsigned PRIMARY KEY, code varchar(10) NOT NULL, name varchar(20) CHARACTER SET latin1, size enum('small', 'medium', 'large'),
  tags set('new', 'sale'), price decimal(10,2), weight float, stocked tinyint(1), launched date, model year, details json, flags bit(4), KEY (code));
CREATE TABLE sale (
  id int PRIMARY KEY, product_id bigint unsigned, code char(10), customer_id int unsigned, quantity smallint NOT NULL, amount decimal(12,2),
  sold timestamp(3) NULL, shipped datetime, transit time, gift bit(1), receipt varbinary(4), KEY (code), KEY (product_id));
CREATE VIEW large_sale AS SELECT id, product_id, amount FROM sale WHERE amount > 10;
