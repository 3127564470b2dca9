package integration

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func runCheck(t testing.TB, status int, env []string, config string) string {
	t.Helper()
	path, folder := filepath.Join(t.TempDir(), "starcast.yaml"), newFolder(t)
	check(t, os.WriteFile(path, []byte(config), 0o600))
	output := runToEnd(t, status, env, "check", "--config", path, "--temp-dir", folder)
	check(t, remains(t, folder))
	return output
}

func TestCheckPasses(t *testing.T) {
	site := scriptSite(t, shopScript)
	config := fmt.Sprintf(`
sources:
  crm: {url: %q}
  sales: {shards: [{url: %q}, {url: %q}]}
views:
  joined: SELECT * FROM f_sale JOIN d_store USING (store_id)
  members: SELECT name FROM starcast.peers
`, site.Dimensions.URL(), site.Shards[0].URL(), site.Shards[1].URL())
	requireMentions(t, runCheck(t, 0, nil, config), "shard crm: 2 tables", "2 shards agree", "2 views defined", "0 problems, 0 warnings")
	requireMentions(t, runCheck(t, 0, nil, config+"collation: C\n"), "its collation is en-US (icu), but text sorts as C", "0 problems, 3 warnings")
	requireMentions(t, runCheck(t, 1, []string{"STARCAST_PG_BIN=" + t.TempDir()}, config), "PROBLEM  companion", "apt install")
}

func TestCheckSaysWhatToFix(t *testing.T) {
	site, ctx, pemFile := scriptSite(t, shopScript), patient(t), filepath.Join(t.TempDir(), "tls.pem")
	role := site.Dimensions.Name + "_reader"
	check(t, site.Dimensions.Exec(ctx, fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD 'sesame'; GRANT SELECT ON d_store TO %[1]s", role)))
	as := func(password string) string {
		u, err := url.Parse(site.Dimensions.URL())
		check(t, err)
		u.User = url.UserPassword(role, password)
		return u.String()
	}
	const currency = "CREATE TABLE currency AS SELECT 'EUR' AS code;"
	check(t, site.Shards[0].Exec(ctx, currency+"ALTER TABLE f_sale ALTER store_id TYPE bigint"))
	check(t, site.Shards[1].Exec(ctx, currency))
	writeCertificate(t, pemFile, "old", time.Now().Add(-time.Hour))

	output := runCheck(t, 1, nil, fmt.Sprintf(`
sources:
  crm: {url: %q}
  locked: {url: %q}
  sales:
    shards: [{url: %q, replicas: [%q]}, {url: %q}]
    tables: {oders: {cache: true}}
  lake: {files: {gone: gone.csv}}
views: {broken: SELECT nickname FROM d_store}
users: [{name: ann, password: secret, allow: [crm.d_stoer]}]
tls: {cert: %q, key: %[6]q}
`, as("sesame"), as("not-the-password"), site.Shards[0].URL(), site.Shards[0].Server.Database("absent").URL(), site.Shards[1].URL(), pemFile))
	requireMentions(t, output,
		"may not read all of d_gate", "GRANT SELECT",
		"PROBLEM  shard locked", "Fix: Correct the user name or the password",
		"PROBLEM  replica of sales/1", `"absent"`,
		"PROBLEM  table sales.currency", "replicated: true",
		"PROBLEM  table sales.f_sale", "different types",
		`no table "oders"`, "PROBLEM  views", "nickname", "crm.d_stoer", "PROBLEM  certificate: expired",
		"PROBLEM  table lake.gone", "gone.csv", "8 problems, 2 warnings")
	requireSilence(t, output, "sesame", "not-the-password")
}

func TestCheckPassesFiles(t *testing.T) {
	path, err := filepath.Abs("testdata/files/kinds.parquet")
	check(t, err)
	output := runCheck(t, 0, nil, fmt.Sprintf("sources: {lake: {files: {kinds: %q}}}", path))
	requireMentions(t, output, "source lake: the files of 1 table can be read", "0 problems, 0 warnings")
}
