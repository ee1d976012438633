//go:build unix && !linux

package chaos

import "errors"

var errNoNamespaces = errors.New("they need Linux's network namespaces")

func repeatInNamespaces(string) error { return errNoNamespaces }

func claimNamespaces() error { return errNoNamespaces }
