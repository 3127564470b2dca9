-- The role as which the peers read.
\getenv password READER_PASSWORD
CREATE ROLE reader LOGIN PASSWORD :'password' IN ROLE pg_read_all_data;
