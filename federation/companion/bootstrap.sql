-- Run once, by the superuser, in a new companion.

SET LOCAL allow_system_table_mods = on;
CREATE SCHEMA pg_starcast;
CREATE SCHEMA starcast;
GRANT USAGE ON SCHEMA pg_starcast, starcast TO PUBLIC;

-- Built-in functions cannot be replaced, only moved aside. No client can name
-- what is in this schema, but a body that was parsed when it was made can call it.
CREATE SCHEMA pg_starcast_builtin;
UPDATE pg_proc SET pronamespace = 'pg_starcast_builtin'::regnamespace
    WHERE proname IN ('set_config', 'pg_backend_pid', 'pg_cancel_backend', 'pg_terminate_backend');

CREATE EXTENSION file_fdw SCHEMA pg_starcast;
CREATE SERVER handover FOREIGN DATA WRAPPER file_fdw;

-- Tools that list databases should offer only ours.
UPDATE pg_database SET datallowconn = false WHERE datname = 'template1';

-- Some tools that read information_schema skip only the schemas that they know.
DO $$
DECLARE
    v regclass;
    schema_column name;
BEGIN
    FOR v, schema_column IN SELECT attrelid, attname FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
        WHERE relnamespace = 'information_schema'::regnamespace AND attname IN ('table_schema', 'schema_name')
            AND relname IN ('schemata', 'tables', 'views', 'columns', 'table_privileges', 'column_privileges',
                'table_constraints', 'key_column_usage')
    LOOP
        EXECUTE format('CREATE OR REPLACE VIEW %s AS SELECT * FROM (%s) AS v WHERE %I <> %L',
            v, rtrim(pg_get_viewdef(v), ';'), schema_column, 'pg_starcast');
    END LOOP;
END
$$;

-- Clients may not run SQL that we have not seen, or store anything but temp tables.
REVOKE USAGE ON LANGUAGE plpgsql, sql FROM PUBLIC;
DO $$
DECLARE
    f regprocedure;
BEGIN
    FOR f IN SELECT oid FROM pg_proc
        WHERE proname ~ '^((query|cursor|table|schema|database)_to_xml|lo_|lo(read|write)$|ts_stat$|pg_logical_emit_message$)'
            OR oid = 'ts_rewrite(tsquery, text)'::regprocedure
    LOOP
        EXECUTE format('REVOKE EXECUTE ON FUNCTION %s FROM PUBLIC', f);
    END LOOP;

    IF to_regprocedure('pg_catalog.any_value(anyelement)') IS NULL THEN
        CREATE FUNCTION pg_starcast.first_of(anyelement, anyelement) RETURNS anyelement
            LANGUAGE sql IMMUTABLE STRICT AS 'SELECT $1';
        CREATE AGGREGATE pg_catalog.any_value(anyelement) (SFUNC = pg_starcast.first_of, STYPE = anyelement);
    END IF;
END
$$;

-- These procedures pass requests to the session: see ParseRequest. They raise
-- INFO, the one level that client_min_messages cannot hide. They run under the
-- caller's search_path, which resolves the table's name.
DO $$
DECLARE
    procedure text;
BEGIN
    FOREACH procedure IN ARRAY ARRAY['cache', 'uncache', 'refresh'] LOOP
        EXECUTE format($create$
            CREATE PROCEDURE starcast.%1$I(table_name text) LANGUAGE plpgsql AS $body$
            DECLARE
                parts pg_catalog.text[];
            BEGIN
                IF table_name IS NULL THEN
                    RAISE null_value_not_allowed USING MESSAGE = 'table name must not be null';
                END IF;
                parts := (pg_catalog.pg_identify_object_as_address(
                    'pg_catalog.pg_class'::pg_catalog.regclass, table_name::pg_catalog.regclass, 0)).object_names;
                RAISE INFO USING ERRCODE = 'SC001', MESSAGE = %1$L, SCHEMA = parts[1], TABLE = parts[2];
            END
            $body$;
            REVOKE EXECUTE ON PROCEDURE starcast.%1$I FROM PUBLIC
        $create$, procedure);
    END LOOP;
END
$$;

-- The session checks settings after each statement. That is too late for memory
-- that the same statement goes on to use.
CREATE FUNCTION pg_starcast_builtin.within_limit(setting text, shown text, cap text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF pg_size_bytes(shown) > pg_size_bytes(cap) THEN
        RAISE invalid_parameter_value USING MESSAGE = format('%s is above the limit for parameter "%s" (%s)', shown, setting, cap);
    END IF;
    RETURN shown;
END
$$;

CREATE FUNCTION pg_catalog.set_config(text, text, boolean) RETURNS text
RETURN CASE WHEN :'limits'::jsonb ? lower($1 COLLATE "C")
    THEN pg_starcast_builtin.within_limit($1, pg_starcast_builtin.set_config($1, $2, $3), :'limits'::jsonb ->> lower($1 COLLATE "C"))
    ELSE pg_starcast_builtin.set_config($1, $2, $3) END;

-- Its rule calls the built-in set_config.
REVOKE UPDATE ON pg_settings FROM PUBLIC;
