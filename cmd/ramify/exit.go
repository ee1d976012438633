package main

import (
	"errors"
	"fmt"

	"github.com/ramify-mq/ramify/client"
)

// The exit codes. A failure that has no other is exitRefused.
const (
	exitRefused     = 1
	exitUsage       = 2
	exitUnreachable = 3
	exitUnknown     = 4
)

// exitError is a failure that chooses its exit code.
type exitError struct {
	code int
	error
}

func (e exitError) Unwrap() error { return e.error }

// asUsage blames an error, unless it is nil, on the command line.
func asUsage(err error) error {
	if err == nil {
		return nil
	}
	return exitError{exitUsage, err}
}

func usageErrorf(format string, args ...any) error { return asUsage(fmt.Errorf(format, args...)) }

func exitCodeOf(err error) int {
	if chosen, ok := errors.AsType[exitError](err); ok {
		return chosen.code
	}
	switch {
	case errors.Is(err, client.ErrOutcomeUnknown):
		return exitUnknown
	case errors.Is(err, client.ErrUnreachable):
		return exitUnreachable
	}
	return exitRefused
}
