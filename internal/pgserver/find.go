package pgserver

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// MinVersion is the oldest major version of PostgreSQL that Starcast runs.
const MinVersion = 15

const installAdvice = `install it with "apt install postgresql", "dnf install postgresql-server postgresql-contrib" ` +
	`or "brew install postgresql@17", or set STARCAST_PG_BIN to the folder that holds initdb and postgres`

// layouts are where Debian, Red Hat, Alpine, Homebrew and Postgres.app keep server programs.
var layouts = []string{
	"/usr/lib/postgresql/*/bin",
	"/usr/pgsql-*/bin",
	"/usr/libexec/postgresql*",
	"/opt/homebrew/opt/postgresql*/bin",
	"/usr/local/opt/postgresql*/bin",
	"/home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
	"/Applications/Postgres.app/Contents/Versions/*/bin",
}

// Installation is a folder of PostgreSQL's programs.
type Installation struct {
	Dir   string
	Major int
}

// Path returns the path of one of the programs, such as psql.
func (in Installation) Path(program string) string { return filepath.Join(in.Dir, program) }

// Find returns the installation that STARCAST_PG_BIN names, or else the newest
// on this machine. Its error says what to install.
func Find() (Installation, error) {
	dir := os.Getenv("STARCAST_PG_BIN")
	if dir == "" {
		return newestInstalled()
	}
	in, err := inspect(dir)
	if err != nil {
		return Installation{}, fmt.Errorf("STARCAST_PG_BIN: %w", err)
	}
	return in, nil
}

var newestInstalled = sync.OnceValues(func() (Installation, error) {
	var dirs []string
	for _, pattern := range layouts {
		matches, _ := filepath.Glob(pattern) // the patterns are well formed
		dirs = append(dirs, matches...)
	}
	if out, err := exec.Command("pg_config", "--bindir").Output(); err == nil {
		dirs = append(dirs, strings.TrimSpace(string(out)))
	}
	if path, err := exec.LookPath("postgres"); err == nil {
		dirs = append(dirs, filepath.Dir(path))
	}
	return newest(dirs)
})

func newest(dirs []string) (Installation, error) {
	var best Installation
	for _, dir := range dirs {
		if dir == best.Dir {
			continue
		}
		if in, err := inspect(dir); err == nil && in.Major > best.Major {
			best = in
		}
	}
	if best.Dir == "" {
		return best, fmt.Errorf("no PostgreSQL server of version %d or later is installed: %s", MinVersion, installAdvice)
	}
	return best, nil
}

var versionLine = regexp.MustCompile(`\(PostgreSQL\) (\d+)`)

func inspect(dir string) (Installation, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return Installation{}, err
	}
	in := Installation{Dir: dir}
	if _, err := exec.LookPath(in.Path("initdb")); err != nil {
		return in, fmt.Errorf("%s has no initdb: %s", dir, installAdvice)
	}
	out, err := exec.Command(in.Path("postgres"), "--version").Output()
	if err != nil {
		return in, fmt.Errorf("could not run %s: %w", in.Path("postgres"), err)
	}
	match := versionLine.FindSubmatch(out)
	if match == nil {
		return in, fmt.Errorf("%s did not print a PostgreSQL version", in.Path("postgres"))
	}
	if in.Major, err = strconv.Atoi(string(match[1])); err != nil || in.Major < MinVersion {
		return in, fmt.Errorf("%s holds PostgreSQL %s, but %d or later is needed: %s", dir, match[1], MinVersion, installAdvice)
	}
	return in, nil
}
