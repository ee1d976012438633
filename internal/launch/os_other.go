//go:build !unix

package launch

import (
	"errors"
	"syscall"
)

func childAttributes() *syscall.SysProcAttr { return nil }

// UsageOf measures a running process, which only Unix systems allow here.
func UsageOf(int) (Usage, error) { return Usage{}, errors.ErrUnsupported }
