package tabular

import (
	"slices"
	"strconv"
	"strings"

	"starcast/internal/sqlerr"
)

// maxName is the most bytes that PostgreSQL keeps of a name.
const maxName = 63

var systemColumns = []string{"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"}

// Names makes a file's column names fit for a table. A missing name becomes
// column3 or the like, a long one is cut, and one that is taken, also by a
// system column, gets _2, _3 and so on.
func Names(written []string) []string {
	taken := map[string]int{}
	for _, name := range systemColumns {
		taken[name] = 1
	}
	names := slices.Clone(written)
	for i, base := range names {
		if base = strings.ReplaceAll(base, "\x00", ""); base == "" {
			base = "column" + strconv.Itoa(i+1)
		}
		base = clip(base, maxName)
		name := base
		for taken[name] > 0 {
			taken[base]++
			suffix := "_" + strconv.Itoa(taken[base])
			name = clip(base, maxName-len(suffix)) + suffix
		}
		names[i], taken[name] = name, 1
	}
	return names
}

func clip(name string, size int) string { return strings.ToValidUTF8(name[:min(len(name), size)], "") }

// Align returns where a file has each of the columns of the table's first file.
// Both lists come from Names.
func Align(first, names []string, firstFile, file string) ([]int, error) {
	at := make(map[string]int, len(names))
	for i, name := range names {
		at[name] = i
	}
	positions := make([]int, len(first))
	for i, name := range first {
		var found bool
		if positions[i], found = at[name]; !found {
			return nil, disagreement(name, firstFile, file)
		}
		delete(at, name)
	}
	for _, name := range names {
		if _, extra := at[name]; extra {
			return nil, disagreement(name, file, firstFile)
		}
	}
	return positions, nil
}

func disagreement(column, has, lacks string) error {
	return sqlerr.New(sqlerr.UndefinedColumn, "column %q is in file %q but not in file %q", column, has, lacks).
		WithHint("All files of a table need the same columns. Narrow the path, or make them two tables.")
}
