package client

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
)

// Every failure is one of these three, or ErrClosed, ErrNotHeld, or the error of the caller's own context or writer.
var (
	// ErrRefused is a call that certainly had no effect. The errors below it say why.
	ErrRefused = errors.New("refused")
	// ErrUnreachable is a call that got no answer in time. A put with this error was not stored; a change by an Admin may have been made.
	ErrUnreachable = errors.New("the broker cannot be reached")
	// ErrOutcomeUnknown is a put, an ack or a request that may or may not have taken effect.
	ErrOutcomeUnknown = errors.New("the outcome is unknown")
)

// The causes of a refusal. An error that is one of them is also ErrRefused.
var (
	// ErrInvalid is a name or an option that can never be right.
	ErrInvalid = errors.New("invalid argument")
	// ErrBadFilter is a filter or a topic pattern that does not compile.
	ErrBadFilter = errors.New("bad filter")
	// ErrTooLarge is a message, or a part of one, beyond its limit.
	ErrTooLarge = errors.New("too large")
	// ErrQueueFull is a put for which there is no room. It may succeed later.
	ErrQueueFull = errors.New("the queue is full")
	// ErrUnauthorized is a token that is missing, malformed, expired, revoked or of another cluster.
	ErrUnauthorized = errors.New("unauthorized")
	// ErrForbidden is a call that the token's role or grants do not allow.
	ErrForbidden = errors.New("forbidden")
	// ErrLimit is one connection, consumer, queue or the like more than the broker takes. It may succeed later, or elsewhere.
	ErrLimit = errors.New("a limit is reached")
	// ErrNotFound is a domain, a queue, an app or the like that does not exist, or no longer does.
	ErrNotFound = errors.New("not found")
	// ErrConflict is a call at odds with what exists, such as another mode or another app filter.
	ErrConflict = errors.New("conflict")
	// ErrKicked ends a consumer or a subscriber that an admin has kicked.
	ErrKicked = errors.New("kicked")
	// ErrWrongMode is a Consumer on a broadcast queue, or Listen on any other.
	ErrWrongMode = errors.New("wrong mode")
	// ErrNoSubscribers is a broadcast request that reached nobody.
	ErrNoSubscribers = errors.New("no subscriber")
)

var (
	// ErrClosed is the use of something that has been closed.
	ErrClosed = errors.New("closed")
	// ErrNotHeld is the settling of a message that the consumer no longer holds. It will be delivered again.
	ErrNotHeld = errors.New("the consumer no longer holds the message")
)

// errOtherVersion is a refusal by a server of another release.
var errOtherVersion = errors.New("another version")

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
	model.CodeVersion:      errOtherVersion,
}

// failure has a text for people, and kinds for errors.Is.
type failure struct {
	text  string
	kinds []error
}

func (f *failure) Error() string   { return f.text }
func (f *failure) Unwrap() []error { return f.kinds }

func newFailure(text string, kinds ...error) error {
	return &failure{text, slices.DeleteFunc(kinds, func(kind error) bool { return kind == nil })}
}

// sameKind reports whether errors.Is answers alike for two failures.
func sameKind(a, b error) bool {
	first, ours := errors.AsType[*failure](a)
	second, too := errors.AsType[*failure](b)
	return ours && too && slices.Equal(first.kinds, second.kinds)
}

func refusal(code model.Code, format string, args ...any) error {
	return newFailure(fmt.Sprintf(format, args...), ErrRefused, errorsByCode[code])
}

func unreachable(cause error, format string, args ...any) error {
	return newFailure(fmt.Sprintf(format, args...), ErrUnreachable, cause)
}

func unknown(cause error, format string, args ...any) error {
	return newFailure("the outcome is unknown: "+fmt.Sprintf(format, args...), ErrOutcomeUnknown, cause)
}

// inPlainWords is for the text of a failure whose cause may be the end of a context.
func inPlainWords(cause error) string {
	switch {
	case errors.Is(cause, context.DeadlineExceeded):
		return "the time ran out"
	case errors.Is(cause, context.Canceled):
		return "the wait was cancelled"
	}
	return fmt.Sprint(cause)
}

// unreadable is an answer that this client does not understand.
func unreadable(method string, err error) error {
	return unreachable(nil, "the answer to %s cannot be read: %v", method, err)
}

// publicError keeps the protocol's own error type out of the API.
func publicError(err error) error {
	coded := model.AsError(err)
	if !model.Final(coded) {
		return unreachable(nil, "%s", coded.Text)
	}
	return refusal(coded.Code, "%s", coded.Text)
}
