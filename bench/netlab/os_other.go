//go:build !linux

package netlab

import (
	"context"
	"os"
	"os/exec"
)

// Self needs Linux.
func Self(context.Context, ...string) (*exec.Cmd, error) { return nil, Check() }

func begin() error { return Check() }

func openTunnel(string) (*os.File, error) { return nil, Check() }
