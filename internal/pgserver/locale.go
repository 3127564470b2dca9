package pgserver

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// systemLocales is where glibc keeps locales that are not in its archive, such as C.utf8.
const systemLocales = "/usr/lib/locale"

var localeName = regexp.MustCompile(`^([A-Za-z0-9_]+)(\.[A-Za-z0-9-]+)?(@[a-z]+)?$`)

func (s *Server) localeDir() string { return filepath.Join(s.Dir(), "locales") }

// CompileLocale builds a UTF-8 libc locale, such as en_US.UTF-8, for this server
// alone. The server must be halted. From then on it finds only locales built
// this way and those outside the system's locale archive.
func (s *Server) CompileLocale(ctx context.Context, name string) error {
	parts := localeName.FindStringSubmatch(name)
	if parts == nil {
		return fmt.Errorf("%q is not the name of a libc locale", name)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.folder.run(ctx, "mkdir", "-p", s.localeDir()); err != nil {
		return err
	}
	// glibc always tries the name with its character set in this normal form.
	target := filepath.Join(s.localeDir(), parts[1]+strings.ToLower(strings.ReplaceAll(parts[2], "-", ""))+parts[3])
	err := s.folder.run(ctx, "localedef", "--no-archive", "--charmap=UTF-8", "--inputfile="+parts[1]+parts[3], target)
	if err != nil {
		_ = os.RemoveAll(target)
		_ = os.Remove(s.localeDir()) // fails, as it should, if other locales are there
	}
	return err
}
