package session

import (
	"cmp"
	"context"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"

	"starcast/federation/bind"
	"starcast/federation/companion"
	"starcast/federation/coordinator"
	"starcast/federation/session/syntax"
	"starcast/internal/config"
	"starcast/internal/sqlerr"
)

var (
	// guardedSettings have values that the companion accepts and a session does not.
	guardedSettings = slices.Concat(slices.Sorted(maps.Keys(companion.SettingLimits)), config.SettingNames,
		[]string{"standard_conforming_strings", clientEncodingSetting})
	// showSettings uses SHOW, which unlike a SELECT does not fix the transaction's
	// snapshot and isolation level.
	showSettings = "SHOW " + strings.Join(guardedSettings, "; SHOW ")

	// reportedParameters are those for which some PostgreSQL sends ParameterStatus.
	reportedParameters = []string{
		"application_name", clientEncodingSetting, "DateStyle", "default_transaction_read_only", "in_hot_standby",
		"integer_datetimes", "IntervalStyle", "is_superuser", "scram_iterations", "search_path", "server_encoding",
		"server_version", "session_authorization", "standard_conforming_strings", "TimeZone",
	}

	ownSettingInOptions = regexp.MustCompile(`(?i)(?:-c\s*|--)(starcast\.[^=\s]*)=`)
)

// tuningOf reads the starcast.* settings of a statement.
func tuningOf(current bind.Session) (coordinator.Tuning, error) {
	var own config.Settings
	err := cmp.Or(
		own.Set(config.BroadcastThreshold, current.BroadcastThreshold), own.Set(config.BroadcastLimit, current.BroadcastLimit),
		own.Set(config.BroadcastTimeout, current.BroadcastTimeout), own.Set(config.MaxStaleness, current.MaxStaleness),
		own.Set(config.Pushdown, current.Pushdown))
	return coordinator.Tuning{
		BroadcastThreshold: own.BroadcastThreshold, BroadcastLimit: own.BroadcastLimit,
		BroadcastTimeout: own.BroadcastTimeout, MaxStaleness: own.MaxStaleness, Pushdown: own.Pushdown,
	}, err
}

// checkSettings fails if a guarded setting has a value that is not allowed. The
// failure of the transaction then takes the value back, however it was set.
func (s *session) checkSettings(ctx context.Context) error {
	values, err := s.command(ctx, showSettings)
	if err != nil {
		return err
	}
	shown := map[string]string{}
	for i, name := range guardedSettings {
		shown[name] = values[i]
	}
	for _, name := range config.SettingNames {
		if err := new(config.Settings).Set(name, shown[name]); err != nil {
			return err
		}
	}
	return checkLimits(shown)
}

// magnitude reads a setting that is a number or a size.
func magnitude(shown string) float64 {
	if size, err := config.ParseSize(shown); err == nil {
		return float64(size)
	}
	if number, err := strconv.ParseFloat(shown, 64); err == nil {
		return number
	}
	return math.Inf(1)
}

func checkLimits(shown map[string]string) error {
	for name, limit := range companion.SettingLimits {
		if magnitude(shown[name]) > magnitude(limit) {
			return sqlerr.New(sqlerr.InvalidParameterValue, "%s is above the limit for parameter %q (%s)", shown[name], name, limit)
		}
	}
	// With either of these, the session and the companion would read one text differently.
	if shown["standard_conforming_strings"] != "on" {
		return sqlerr.New(sqlerr.FeatureNotSupported, "non-standard string literals are not supported")
	}
	if _, known := charsets[shown[clientEncodingSetting]]; !known {
		return sqlerr.New(sqlerr.FeatureNotSupported, "client encoding %q is not supported", shown[clientEncodingSetting]).
			WithHint("Use UTF8.")
	}
	return nil
}

// guarded reports whether a statement may give a setting a value that is not allowed.
func (s *session) guarded(statement *syntax.Statement) bool {
	if statement.Inner != nil && statement.Kind == syntax.Explain {
		statement = statement.Inner
	}
	if p := s.statements[statement.Name]; statement.Kind == syntax.Execute && p != nil && p.Configures {
		return true
	}
	return statement.Configures ||
		slices.ContainsFunc(statement.Settings, func(name string) bool { return slices.Contains(guardedSettings, name) })
}

// checkSettingNames refuses a misspelt starcast.* name, which the companion would accept.
func checkSettingNames(names []string) error {
	for _, name := range names {
		name = strings.ToLower(name)
		if strings.HasPrefix(name, "starcast.") && !slices.Contains(config.SettingNames, name) {
			return new(config.Settings).Set(name, "")
		}
	}
	return nil
}

// checkStartup refuses startup parameters that the companion would let pass.
func checkStartup(given map[string]string) error {
	if value, asked := given["replication"]; asked {
		if on, err := config.ParseBool(value); on || err != nil {
			return sqlerr.New(sqlerr.FeatureNotSupported, "replication connections are not supported")
		}
	}
	names := slices.Collect(maps.Keys(given))
	for _, match := range ownSettingInOptions.FindAllStringSubmatch(given["options"], -1) {
		names = append(names, strings.ReplaceAll(match[1], "-", "_"))
	}
	return checkSettingNames(names)
}

// timed runs work that the companion's own statement_timeout does not cover.
func timed(ctx context.Context, statementTimeout string, work func(context.Context) error) error {
	timeout, err := config.ParseDuration(statementTimeout)
	if err != nil {
		return err
	}
	if timeout > 0 {
		var stop context.CancelFunc
		ctx, stop = context.WithTimeoutCause(ctx, timeout, canceled("statement timeout"))
		defer stop()
	}
	return interruption(ctx, work(ctx))
}

// reportParameters sends the ParameterStatus messages that are due.
func (s *session) reportParameters() {
	for _, name := range reportedParameters {
		last, sent := s.reported[name]
		if value := s.conn.ParameterStatus(name); value != last || !sent && name == "application_name" {
			s.reported[name] = value
			s.client.Send(&pgproto3.ParameterStatus{Name: name, Value: value})
		}
	}
}
