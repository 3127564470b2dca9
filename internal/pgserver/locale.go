package pgserver

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// systemLocales is where glibc keeps locales that are not in its archive, such as C.utf8.
const systemLocales = "/usr/lib/locale"

var localeName = regexp.MustCompile(`^([A-Za-z0-9_]+)(\.[A-Za-z0-9-]+)?(@[a-z]+)?$`)

// HasLocale reports whether the server can use a libc locale with UTF-8 text.
func (s *Server) HasLocale(ctx context.Context, name string) bool {
	if name == "C" || name == "POSIX" {
		return true
	}
	cmd := s.folder.command(ctx, "locale", "charmap")
	cmd.Env = append(cmd.Env, "LC_ALL="+name)
	charmap, err := cmd.Output()
	return err == nil && strings.TrimSpace(string(charmap)) == "UTF-8"
}

// provideLocales compiles into the folder the libc locales that the machine lacks.
func (s *Server) provideLocales(ctx context.Context) error {
	names, required := s.options.ExtraLocales, ""
	if s.options.Provider == "libc" {
		required = s.options.Locale
		names = append([]string{required}, names...)
	}
	missing := func(name string) bool { return !s.HasLocale(ctx, name) }
	if !slices.ContainsFunc(names, missing) {
		return nil
	}
	dir := filepath.Join(s.Dir(), "locales")
	if err := s.folder.run(ctx, "mkdir", dir); err != nil {
		return err
	}
	// LOCPATH hides the machine's archive, so locales that are there now go missing too.
	s.folder.env = []string{"LOCPATH=" + dir + ":" + systemLocales + ":" + os.Getenv("LOCPATH")}
	for _, name := range names {
		if !missing(name) {
			continue
		}
		if err := s.compileLocale(ctx, dir, name); err != nil && name == required {
			return fmt.Errorf(`locale %q is not installed and could not be built; install the package "locales" `+
				`(Debian) or "glibc-all-langpacks" (Red Hat): %w`, name, err)
		}
	}
	return nil
}

func (s *Server) compileLocale(ctx context.Context, dir, name string) error {
	parts := localeName.FindStringSubmatch(name)
	if parts == nil {
		return fmt.Errorf("%q is not the name of a libc locale", name)
	}
	// glibc always tries the name with its character set in this normal form.
	target := filepath.Join(dir, parts[1]+strings.ToLower(strings.ReplaceAll(parts[2], "-", ""))+parts[3])
	return s.folder.run(ctx, "localedef", "--no-archive", "--charmap=UTF-8", "--inputfile="+parts[1]+parts[3], target)
}
