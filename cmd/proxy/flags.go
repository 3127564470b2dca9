package main

import (
	"errors"
	"os"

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
	command.ValidArgsFunction = cobra.NoFileCompletions
	cobra.CheckErr(errors.Join(
		command.MarkFlagFilename("config", "yaml", "yml"),
		command.MarkFlagDirname("temp-dir"),
		command.RegisterFlagCompletionFunc("log-level", oneOf("debug", "info", "warn", "error")),
		command.RegisterFlagCompletionFunc("log-format", oneOf("text", "json")),
	))
	return func() (*config.Config, error) {
		flags := config.Flags{File: *file, Sources: *sources, Values: map[string]string{}}
		for name, value := range values {
			flags.Values[name] = *value
		}
		return config.FromFlags(flags)
	}
}

func oneOf(choices ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)
}

// useTempDir makes the configured folder that of this process and its children.
func useTempDir(cfg *config.Config) error { return os.Setenv("TMPDIR", cfg.TempDir) }
