package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/storage"
)

type buildVersion struct {
	Version       string `json:"version"`
	Commit        string `json:"commit,omitempty"`
	StorageFormat int    `json:"storage_format"`
	Protocol      int    `json:"protocol"`
	Go            string `json:"go"`
}

func newVersionCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print the versions of this program, its storage format and its protocol",
		Example: "  ramify version",
		Args:    arguments(),
		RunE: func(*cobra.Command, []string) error {
			return show(thisVersion(), asJSON, buildVersion.String)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func thisVersion() buildVersion {
	v := buildVersion{Version: "(devel)", StorageFormat: storage.FormatVersion, Protocol: wire.Version, Go: runtime.Version()}
	if build, ok := debug.ReadBuildInfo(); ok {
		v.Version = build.Main.Version
		for _, setting := range build.Settings {
			if setting.Key == "vcs.revision" {
				v.Commit = setting.Value
			}
		}
	}
	return v
}

func (v buildVersion) String() string {
	commit := ""
	if v.Commit != "" {
		commit = fmt.Sprintf("commit %.12s, ", v.Commit)
	}
	return fmt.Sprintf("ramify %s (%sstorage format %d, protocol %d, %s)\n", v.Version, commit, v.StorageFormat, v.Protocol, v.Go)
}
