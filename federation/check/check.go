// Package check tries a configuration against the machine and the sources, and
// says what to fix. It opens no port and writes to no source, so it may run
// beside a peer that has the same configuration.
package check

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"starcast/federation"
	"starcast/federation/catalog"
	"starcast/federation/companion"
	"starcast/internal/config"
	"starcast/internal/pgserver"
)

// expiryNotice is how long before its end a certificate is warned of.
const expiryNotice = 14 * 24 * time.Hour

// Run returns the findings about a configuration.
func Run(ctx context.Context, cfg *config.Config) (Report, error) {
	sources, err := federation.Sources(cfg)
	if err != nil {
		return nil, err
	}
	for _, s := range sources {
		for _, shard := range s.Shards {
			defer shard.Close()
		}
	}
	tables := federation.Survey(ctx, cfg, sources)
	var r Report
	for _, configured := range cfg.Sources {
		s := subject{configured, tables.Source(configured.Name), tables}
		for _, check := range sourceChecks {
			check(ctx, &r, s)
		}
	}
	checkCompanion(ctx, &r, cfg, tables)
	checkUsers(&r, cfg, tables)
	checkCertificate(&r, cfg)
	return r, ctx.Err()
}

func checkCompanion(ctx context.Context, r *Report, cfg *config.Config, tables *catalog.Catalog) {
	programs, err := pgserver.Find()
	if err == nil {
		err = federation.Rehearse(ctx, cfg, tables)
	}
	if err != nil && !errors.Is(err, companion.ErrIncomplete) {
		r.fail("companion", err)
		return
	}
	r.pass("companion", "PostgreSQL %d in %s starts; text sorts as %s", programs.Major, programs.Dir, collationName(tables.Collation))
	switch {
	case err != nil:
		r.add(Problem, "views", err.Error(), `Correct each under "views". One that reads a table with a problem needs that fixed first.`)
	case len(cfg.Views) == 0:
	case slices.ContainsFunc(tables.Sources, func(s *catalog.Source) bool { return s.Err != nil }):
		r.add(Warning, "views", "those that read a source that is down could not be tried", "Check again once all sources answer.")
	default:
		r.pass("views", "%s defined", plural(len(cfg.Views), "view"))
	}
}

// checkUsers looks for misspelt names in the lists of what users may read.
func checkUsers(r *Report, cfg *config.Config, tables *catalog.Catalog) {
	for _, user := range cfg.Users {
		for _, allowed := range user.Allow {
			schema, name, _ := strings.Cut(allowed, ".")
			known := schema == "public" && slices.ContainsFunc(cfg.Views, func(v config.View) bool { return v.Name == name })
			if s := tables.Source(schema); s != nil {
				known = s.Err != nil || tables.Table(schema, name) != nil
			}
			if !known && name != "*" {
				r.add(Warning, "user "+user.Name, "is allowed "+allowed+", which does not exist", `Correct the name in the user's "allow".`)
			}
		}
	}
}

func checkCertificate(r *Report, cfg *config.Config) {
	const name, renew = "certificate", "Renew it, and send the peers SIGHUP."
	certificate, err := federation.Certificate(cfg)
	if err != nil {
		r.add(Problem, name, err.Error(), "Give tls.cert a PEM certificate and tls.key its key, both readable by the user that runs the peer.")
	}
	if certificate == nil {
		return
	}
	end := certificate.Leaf.NotAfter
	switch day := end.Format(time.DateOnly); {
	case time.Until(end) < 0:
		r.add(Problem, name, "expired on "+day, renew)
	case time.Until(end) < expiryNotice:
		r.add(Warning, name, "expires on "+day, renew)
	default:
		r.pass(name, "valid until %s", day)
	}
}
