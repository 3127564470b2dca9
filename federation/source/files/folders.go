package files

import (
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"starcast/federation/source"
	"starcast/federation/source/files/cell"
	"starcast/federation/source/files/tabular"
	"starcast/internal/config"
	"starcast/internal/vector"
)

// folderValues returns what the folders named key=value in a path say.
func folderValues(name string) (keys, values []string) {
	for folder := range strings.SplitSeq(path.Dir(name), "/") {
		if key, value, ok := strings.Cut(folder, "="); ok && key != "" {
			keys, values = append(keys, unescape(key)), append(values, unescape(value))
		}
	}
	return tabular.Names(keys), values
}

// unescape undoes percent-encoding. Text that is not encoded that way stays.
func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil && utf8.ValidString(plain) && !strings.Contains(plain, "\x00") {
		return plain
	}
	return strings.ToValidUTF8(text, "\ufffd")
}

func isNullFolder(value string) bool { return value == "__HIVE_DEFAULT_PARTITION__" }

// addFolderColumns adds the keys of Hive-style folders that the files do not have
// as columns themselves. Their types are found as a CSV file's are.
func (c *contents) addFolderColumns(options config.File) error {
	keys, _ := folderValues(c.objects[0].Name)
	texts, guesses := make([][]string, len(keys)), make([]cell.Guess, len(keys))
	for _, object := range c.objects {
		own, values := folderValues(object.Name)
		positions, err := tabular.Align(keys, own, c.files.Path(c.objects[0]), c.files.Path(object))
		if err != nil {
			return err
		}
		for i, at := range positions {
			if texts[i] = append(texts[i], values[at]); !isNullFolder(values[at]) && c.position(keys[i]) < 0 {
				guesses[i].Observe(values[at], cell.Place{File: c.files.Path(object)})
			}
		}
	}
	options.Decimal = '.'
	parsers, err := cell.Decide(keys, guesses, options, false)
	if err != nil {
		return err
	}
	for i, parser := range parsers {
		if c.position(keys[i]) >= 0 {
			continue
		}
		values := vector.New(parser.Type)
		for file, text := range texts[i] {
			if isNullFolder(text) {
				values.AppendNull()
			} else if err := parser.Append(values, text, cell.Place{File: c.files.Path(c.objects[file])}); err != nil {
				return err
			}
		}
		distinct := len(slices.Compact(slices.Sorted(slices.Values(texts[i]))))
		c.folders = append(c.folders, values)
		c.columns = append(c.columns, source.Column{Name: keys[i], Type: parser.Type, Distinct: float64(distinct), Width: 8})
	}
	return nil
}
