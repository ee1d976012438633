package model

import (
	"context"
	"errors"
	"fmt"
)

// Code names a kind of refusal. Codes never change their meaning; an unknown one is a plain refusal.
type Code string

// The table of errors.
const (
	// CodeInvalid is a name, option or request that can never be right.
	CodeInvalid      Code = "invalid"
	CodeBadFilter    Code = "bad_filter"
	CodeTooLarge     Code = "too_large"
	CodeUnauthorized Code = "unauthorized"
	CodeForbidden    Code = "forbidden"
	CodeNotFound     Code = "not_found"
	// CodeConflict is a request at odds with what exists, such as another mode or another app filter.
	CodeConflict Code = "conflict"
	// CodeLimit means that one of the broker's limits has been reached, such as that on connections.
	CodeLimit    Code = "limit"
	CodeDiskFull Code = "disk_full"
	// CodeQueueFull is a put beyond a limit of its domain.
	CodeQueueFull Code = "queue_full"
	// CodeKicked ends a consumer by an admin's order.
	CodeKicked Code = "kicked"
	// CodeMoved refuses a group whose app is in another generation, which the Refusal names.
	CodeMoved   Code = "moved"
	CodeVersion Code = "version"
	// CodeUnavailable asks to try again, here or elsewhere.
	CodeUnavailable Code = "unavailable"
	// CodeUnfounded also asks to try again. It comes from an empty node that waits for its peers, to found a cluster with them.
	CodeUnfounded Code = "unfounded"
)

// Error is a refusal as it crosses a link. Text says what happened, to what, and what to do.
type Error struct {
	Code Code   `json:"code"`
	Text string `json:"text"`
}

func (e *Error) Error() string { return e.Text }

// Errorf makes an Error.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Text: fmt.Sprintf(format, args...)}
}

// AsError gives err the form in which it crosses a link. An error without a code is taken to be temporary.
func AsError(err error) *Error {
	if err == nil {
		return nil
	}
	if coded, ok := errors.AsType[*Error](err); ok {
		return coded
	}
	if err == context.DeadlineExceeded { //nolint:errorlint // An error that wraps it has words of its own.
		return &Error{Code: CodeUnavailable, Text: "the cluster did not answer in time"}
	}
	return &Error{Code: CodeUnavailable, Text: err.Error()}
}

// Final reports whether trying again cannot help.
func Final(err error) bool {
	return err != nil && AsError(err).Code != CodeUnavailable && AsError(err).Code != CodeUnfounded
}
