package config

import (
	"strings"
	"time"

	"starcast/internal/sqlerr"
)

// Settings are the values of the starcast.* parameters, which the file gives
// defaults for and each session may change.
type Settings struct {
	// BroadcastThreshold is the largest table, in bytes, that is broadcast
	// without a hint. At -1 none is.
	BroadcastThreshold int64
	// BroadcastLimit is the size above which even a hinted join shuffles.
	BroadcastLimit int64
	// BroadcastTimeout bounds pulling and spreading one table; 0 is no bound.
	BroadcastTimeout time.Duration
	// MaxStaleness is how old a copy may be without a check.
	MaxStaleness time.Duration
	// Pushdown lets upstreams filter, join and aggregate.
	Pushdown bool
}

// The names of the settings.
const (
	BroadcastThreshold = "starcast.broadcast_threshold"
	BroadcastLimit     = "starcast.broadcast_limit"
	BroadcastTimeout   = "starcast.broadcast_timeout"
	MaxStaleness       = "starcast.max_staleness"
	Pushdown           = "starcast.pushdown"
)

// SettingNames lists the settings.
var SettingNames = []string{BroadcastThreshold, BroadcastLimit, BroadcastTimeout, MaxStaleness, Pushdown}

// DefaultSettings returns the settings of a peer with the given memory limit.
func DefaultSettings(memoryLimit int64) Settings {
	return Settings{
		BroadcastThreshold: 64 << 20,
		BroadcastLimit:     memoryLimit / 4,
		BroadcastTimeout:   300 * time.Second,
		Pushdown:           true,
	}
}

// Set changes one setting. It fails as SET does, and then changes nothing.
func (s *Settings) Set(name, value string) error {
	var err error
	next := *s
	switch strings.ToLower(name) {
	case BroadcastThreshold:
		if next.BroadcastThreshold = -1; strings.TrimSpace(value) != "-1" {
			next.BroadcastThreshold, err = ParseSize(value)
		}
	case BroadcastLimit:
		next.BroadcastLimit, err = ParseSize(value)
	case BroadcastTimeout:
		next.BroadcastTimeout, err = ParseDuration(value)
	case MaxStaleness:
		next.MaxStaleness, err = ParseDuration(value)
	case Pushdown:
		next.Pushdown, err = ParseBool(value)
	default:
		const undefinedObject = "42704"
		return sqlerr.New(undefinedObject, "unrecognized configuration parameter %q", name).
			WithHint("The settings are %s.", strings.Join(SettingNames, ", "))
	}
	if err != nil {
		return sqlerr.New(sqlerr.InvalidParameterValue, "invalid value for parameter %q: %q", name, value).
			WithHint("%v.", err)
	}
	*s = next
	return nil
}

// Show returns a setting as SHOW prints it and Set reads it.
func (s Settings) Show(name string) (value string, ok bool) {
	switch strings.ToLower(name) {
	case BroadcastThreshold:
		return FormatSize(s.BroadcastThreshold), true
	case BroadcastLimit:
		return FormatSize(s.BroadcastLimit), true
	case BroadcastTimeout:
		return FormatDuration(s.BroadcastTimeout), true
	case MaxStaleness:
		return FormatDuration(s.MaxStaleness), true
	case Pushdown:
		if s.Pushdown {
			return "on", true
		}
		return "off", true
	}
	return "", false
}
