//go:build unix && !linux

package program

import "errors"

var errNoNamespaces = errors.New("they need Linux's network namespaces")

func repeatInNamespaces(string, []string) error { return errNoNamespaces }

func claimNamespaces() error { return errNoNamespaces }

// Without this, only the tests' own children are found.
func adoptOrphans() error { return nil }
