package door

import (
	"errors"
	"fmt"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
)

// Code is a kind of failure, as the users of doors know it. Codes never change their meaning. A door may add its own.
type Code string

// The codes of the broker's failures.
const (
	CodeInvalid      Code = "invalid"
	CodeBadFilter    Code = "bad_filter"
	CodeUnauthorized Code = "unauthorized"
	CodeForbidden    Code = "forbidden"
	CodeNotFound     Code = "not_found"
	CodeConflict     Code = "conflict"
	CodeWrongMode    Code = "wrong_mode"
	CodeKicked       Code = "kicked"
	CodeVersion      Code = "version"
	CodeTooLarge     Code = "too_large"
	CodeTooSlow      Code = "too_slow"
	CodeQueueFull    Code = "queue_full"
	CodeLimit        Code = "limit"
	CodeUnavailable  Code = "unavailable"
	CodeUnknown      Code = "outcome_unknown"
)

// causes begins with the unknown outcome, because an error may be of several kinds and that one must never be hidden.
var causes = []struct {
	err  error
	code Code
}{
	{leaf.ErrOutcomeUnknown, CodeUnknown}, {leaf.ErrInvalid, CodeInvalid}, {leaf.ErrBadFilter, CodeBadFilter},
	{leaf.ErrUnauthorized, CodeUnauthorized}, {leaf.ErrForbidden, CodeForbidden}, {leaf.ErrNotFound, CodeNotFound},
	{leaf.ErrConflict, CodeConflict}, {leaf.ErrWrongMode, CodeWrongMode}, {leaf.ErrKicked, CodeKicked},
	{leaf.ErrTooLarge, CodeTooLarge}, {leaf.ErrQueueFull, CodeQueueFull}, {leaf.ErrLimit, CodeLimit},
}

// Problem is an error in the form in which a door's user gets it.
type Problem struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
}

func (p *Problem) Error() string { return p.Message }

// Refuse makes a Problem.
func Refuse(code Code, format string, args ...any) *Problem {
	return &Problem{code, fmt.Sprintf(format, args...)}
}

// These stand in for an error that says only that something was closed or cancelled.
var (
	ErrStopping    = Refuse(CodeUnavailable, "the server is stopping: try again, here or at another")
	ErrInterrupted = Refuse(CodeUnavailable, "the request was interrupted: try again")
)

// ProblemOf words any error for a user. One that is of no known kind is taken to be passing.
func ProblemOf(err error) *Problem {
	if p, ok := errors.AsType[*Problem](err); ok {
		return p
	}
	for _, cause := range causes {
		if errors.Is(err, cause.err) {
			return &Problem{cause.code, err.Error()}
		}
	}
	if leaf.CodeOf(err) == model.CodeVersion {
		return &Problem{CodeVersion, err.Error()}
	}
	if errors.Is(err, leaf.ErrClosed) {
		return ErrInterrupted
	}
	return &Problem{CodeUnavailable, err.Error()}
}
