-- Run after bootstrap.sql. A companion sees only its own peer's sessions, and sees
-- them idle while the peers work. So whatever lists or signals sessions asks the peer.

CREATE FUNCTION pg_catalog.pg_backend_pid() RETURNS integer STABLE
RETURN pg_starcast_builtin.pg_backend_pid() + :'offset'::integer;

-- ask makes a request of the session, and waits for the file that Conn.Answer writes.
CREATE FUNCTION pg_starcast_builtin.ask(procedure text, pid integer, wait_ms bigint) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    name text := 'answer_' || gen_random_uuid();
    path text := :'folder' || '/' || name;
    deadline timestamptz := clock_timestamp() + interval '30 s' + greatest(wait_ms, 0) * interval '1 ms';
    answer jsonb;
BEGIN
    RAISE INFO USING ERRCODE = 'SC001', MESSAGE = procedure, DETAIL = json_build_object('PID', pid, 'WaitMS', wait_ms), HINT = name;
    WHILE (pg_stat_file(path, true)).size IS NULL LOOP
        IF clock_timestamp() > deadline THEN
            RAISE io_error USING MESSAGE = 'the peer did not answer ' || procedure;
        END IF;
        PERFORM pg_sleep(0.001);
    END LOOP;
    answer := pg_read_file(path);
    IF answer ? 'code' THEN
        RAISE USING ERRCODE = answer ->> 'code', MESSAGE = answer ->> 'message', DETAIL = answer ->> 'detail';
    END IF;
    RETURN answer -> 'value';
END
$$;

REVOKE EXECUTE ON FUNCTION pg_starcast_builtin.pg_cancel_backend, pg_starcast_builtin.pg_terminate_backend FROM PUBLIC;

CREATE FUNCTION pg_catalog.pg_cancel_backend(integer) RETURNS boolean STRICT
RETURN pg_starcast_builtin.ask('pg_cancel_backend', $1, 0)::boolean;

CREATE FUNCTION pg_catalog.pg_terminate_backend(pid integer, timeout bigint DEFAULT 0) RETURNS boolean STRICT
RETURN pg_starcast_builtin.ask('pg_terminate_backend', $1, $2)::boolean;

CREATE FUNCTION pg_starcast.sessions() RETURNS jsonb STABLE
RETURN (
    SELECT jsonb_agg(session || jsonb_build_object('datid', d.oid, 'datname', d.datname, 'usesysid', r.oid))
    FROM jsonb_array_elements(pg_starcast_builtin.ask('pg_stat_activity', 0, 0)) AS session
        JOIN pg_database d ON d.datname = current_database()
        LEFT JOIN pg_roles r ON r.rolname = session ->> 'usename');

-- The views keep the columns that they have in this version of PostgreSQL.
DO $$
DECLARE
    v regclass;
    definitions text;
    shifted text;
BEGIN
    FOR v, definitions, shifted IN
        SELECT attrelid, string_agg(format('%I %s', attname, atttypid::regtype), ', ' ORDER BY attnum),
            string_agg(CASE attname WHEN 'pid' THEN format('pid + %s AS pid', :'offset') ELSE quote_ident(attname) END, ', ' ORDER BY attnum)
        FROM pg_attribute WHERE attrelid = ANY ('{pg_stat_activity, pg_stat_ssl, pg_locks}'::regclass[]) AND attnum > 0
        GROUP BY attrelid
    LOOP
        EXECUTE format('CREATE OR REPLACE VIEW %s AS ', v) || CASE v
            WHEN 'pg_locks'::regclass THEN format('SELECT %s FROM pg_lock_status()', shifted)
            ELSE format('SELECT * FROM jsonb_to_recordset(pg_starcast.sessions()) AS s (%s)', definitions) END;
    END LOOP;
END
$$;
