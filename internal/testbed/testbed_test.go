package testbed

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"testing"
	"time"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startServer(t *testing.T) *Server {
	server, err := StartServer(t.Context(), nil)
	check(t, err)
	t.Cleanup(func() { check(t, server.Stop()) })
	return server
}

func TestLoadScript(t *testing.T) {
	server := startServer(t)
	site, err := Servers{Dimensions: server, Shards: []*Server{server, server}, Oracle: server}.NewSite(t.Context(), "shop")
	check(t, err)
	check(t, site.LoadScript(t.Context(), `
		CREATE TABLE d_store AS SELECT 1 AS id;
		CREATE TABLE f_sale (id integer) PARTITION BY RANGE (id);
		CREATE TABLE f_rest PARTITION OF f_sale DEFAULT;
		CREATE VIEW f_view AS SELECT * FROM f_sale;
		INSERT INTO f_sale VALUES (-1), (0), (1), (2)`))
	const (
		relations = "SELECT string_agg(relname, ' ' ORDER BY relname) FROM pg_class WHERE relnamespace = 'public'::regnamespace"
		ids       = "SELECT array_agg(id ORDER BY id) FROM f_view"
	)
	for _, test := range []struct {
		database  *Database
		sql, want string
	}{
		{site.Dimensions, relations, "d_store"},
		{site.Shards[1], relations, "f_rest f_sale f_view"},
		{site.Oracle, relations, "d_store f_rest f_sale f_view"},
		{site.Shards[0], ids, "{0,2}"},
		{site.Shards[1], ids, "{-1,1}"},
		{site.Oracle, ids, "{-1,0,1,2}"},
	} {
		rows, err := test.database.Query(t.Context(), test.sql)
		check(t, err)
		if got := rows[0][0]; got != test.want {
			t.Errorf("%s on %s: got %s, want %s", test.sql, test.database.Name, got, test.want)
		}
	}
}

func TestFrozenServerIsSilent(t *testing.T) {
	server := startServer(t)
	thaw, err := server.Freeze(t.Context())
	check(t, err)
	defer thaw()
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if err := server.Database("postgres").Exec(ctx, "SELECT"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want a timeout", err)
	}
	thaw()
	check(t, server.Database("postgres").Exec(t.Context(), "SELECT"))
}

func TestEarlyExitShowsTheOutput(t *testing.T) {
	process, err := StartProcess("/bin/sh", []string{"-c", "echo $REASON >&2; exit 3"}, []string{"REASON=misconfigured"})
	check(t, err)
	_, err = process.AwaitLog(t.Context(), regexp.MustCompile("ready"))
	if err == nil || !strings.Contains(err.Error(), "misconfigured") || !strings.Contains(err.Error(), "exit status 3") {
		t.Errorf("got %v", err)
	}
}
