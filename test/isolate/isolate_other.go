//go:build !linux

package isolate

import "errors"

var errNoNamespaces = errors.New("they need Linux's network namespaces")

// Repeat fails on this system.
func Repeat(string, ...string) error { return errNoNamespaces }

// Claim fails on this system.
func Claim() error { return errNoNamespaces }
