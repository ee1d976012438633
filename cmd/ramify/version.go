package main

import (
	"cmp"
	"fmt"
	"regexp"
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
		Short:   "Print this program's version and commit, its latest storage format and its protocol",
		Example: "  ramify version",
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
		v.Version = cmp.Or(build.Main.Version, v.Version)
		v.Commit = commitOf(build)
	}
	return v
}

// pseudoVersion is the end of a version that Go made up for a commit without a tag: its time and the start of its hash.
var pseudoVersion = regexp.MustCompile(`[-.]\d{14}-([0-9a-f]{12})$`)

// commitOf returns the commit that the build recorded, if any. A build from a module, and not a checkout, has it only in its version.
func commitOf(build *debug.BuildInfo) string {
	for _, setting := range build.Settings {
		if setting.Key == "vcs.revision" {
			return setting.Value
		}
	}
	if match := pseudoVersion.FindStringSubmatch(build.Main.Version); match != nil {
		return match[1]
	}
	return ""
}

func (v buildVersion) String() string {
	commit := "commit not recorded"
	if v.Commit != "" {
		commit = fmt.Sprintf("commit %.12s", v.Commit)
	}
	return fmt.Sprintf("ramify %s (%s, storage format %d, protocol %d, %s)\n", v.Version, commit, v.StorageFormat, v.Protocol, v.Go)
}
