package leaf

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
)

// These are the errors that package client exports, and documents. A failure matches one of the first three,
// and a refusal may also match one of the causes that follow them.
var (
	ErrRefused        = errors.New("refused")
	ErrUnreachable    = errors.New("the broker cannot be reached")
	ErrOutcomeUnknown = errors.New("the outcome is unknown")

	ErrInvalid       = errors.New("invalid argument")
	ErrBadFilter     = errors.New("bad filter")
	ErrTooLarge      = errors.New("too large")
	ErrQueueFull     = errors.New("the queue is full")
	ErrUnauthorized  = errors.New("unauthorized")
	ErrForbidden     = errors.New("forbidden")
	ErrLimit         = errors.New("a limit is reached")
	ErrNotFound      = errors.New("not found")
	ErrConflict      = errors.New("conflict")
	ErrKicked        = errors.New("kicked")
	ErrWrongMode     = errors.New("wrong mode")
	ErrNoSubscribers = errors.New("no subscriber")

	ErrClosed  = errors.New("closed")
	ErrNotHeld = errors.New("the consumer no longer holds the message")
)

var errorsByCode = map[model.Code]error{
	model.CodeInvalid:      ErrInvalid,
	model.CodeBadFilter:    ErrBadFilter,
	model.CodeTooLarge:     ErrTooLarge,
	model.CodeQueueFull:    ErrQueueFull,
	model.CodeDiskFull:     ErrQueueFull,
	model.CodeUnauthorized: ErrUnauthorized,
	model.CodeForbidden:    ErrForbidden,
	model.CodeLimit:        ErrLimit,
	model.CodeNotFound:     ErrNotFound,
	model.CodeKicked:       ErrKicked,
	model.CodeConflict:     ErrConflict,
}

// failure has a text for people, and kinds for errors.Is. It wraps no model.Error, which a user's program cannot name.
type failure struct {
	text  string
	kinds []error
	code  model.Code
}

func (f *failure) Error() string   { return f.text }
func (f *failure) Unwrap() []error { return f.kinds }

func newFailure(code model.Code, text string, kinds ...error) error {
	return &failure{text, slices.DeleteFunc(kinds, func(kind error) bool { return kind == nil }), code}
}

// NewError makes an error that matches each of the kinds.
func NewError(text string, kinds ...error) error { return newFailure("", text, kinds...) }

// Refusal makes an ErrRefused, which also matches the cause that the code stands for.
func Refusal(code model.Code, format string, args ...any) error {
	return newFailure(code, fmt.Sprintf(format, args...), ErrRefused, errorsByCode[code])
}

// Unreachable makes an ErrUnreachable. The cause may be nil.
func Unreachable(cause error, format string, args ...any) error {
	return NewError(fmt.Sprintf(format, args...), ErrUnreachable, cause)
}

// Unknown makes an ErrOutcomeUnknown. The cause may be nil.
func Unknown(cause error, format string, args ...any) error {
	return NewError("the outcome is unknown: "+fmt.Sprintf(format, args...), ErrOutcomeUnknown, cause)
}

// FromModel turns an error of the protocol into a refusal or, if trying again may help, into an ErrUnreachable. Nil stays nil.
func FromModel(err error) error {
	if err == nil {
		return nil
	}
	coded := model.AsError(err)
	if !model.Final(coded) {
		return Unreachable(nil, "%s", coded.Text)
	}
	return Refusal(coded.Code, "%s", coded.Text)
}

// CodeOf is the protocol's code for a refusal. It is empty for any other error.
func CodeOf(err error) model.Code {
	if f, ok := errors.AsType[*failure](err); ok {
		return f.code
	}
	return ""
}

// SameKind reports whether errors.Is answers alike for two of this package's errors.
func SameKind(a, b error) bool {
	first, firstIsOurs := errors.AsType[*failure](a)
	second, secondIsOurs := errors.AsType[*failure](b)
	return firstIsOurs && secondIsOurs && slices.Equal(first.kinds, second.kinds)
}

// InPlainWords describes the cause of a failure, which may be the end of a context.
func InPlainWords(cause error) string {
	switch {
	case errors.Is(cause, context.DeadlineExceeded):
		return "the time ran out"
	case errors.Is(cause, context.Canceled):
		return "the wait was cancelled"
	}
	return fmt.Sprint(cause)
}
