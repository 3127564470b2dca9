package main

import (
	"github.com/spf13/cobra"

	"starcast/internal/config"
)

// configFlags adds the flags that make up a configuration, and returns the
// function that reads it as it is then.
func configFlags(command *cobra.Command) (load func() (*config.Config, error)) {
	set := command.Flags()
	set.SortFlags = false
	file := set.StringP("config", "c", "", "configuration `file`")
	sources := set.StringArray("source", nil, "a source as `name=URL` or name=path; a repeated name makes shards")
	values := map[string]*string{}
	for _, override := range config.Overrides {
		values[override.Flag] = set.String(override.Flag, "", override.Usage+" [$"+override.Variable()+"]")
	}
	return func() (*config.Config, error) {
		flags := config.Flags{File: *file, Sources: *sources, Values: map[string]string{}}
		for name, value := range values {
			flags.Values[name] = *value
		}
		return config.FromFlags(flags)
	}
}
