package httpdoor

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/server/web"
)

// The codes of errors, which never change their meaning.
const (
	codeInvalid      = "invalid"
	codeBadFilter    = "bad_filter"
	codeUnauthorized = "unauthorized"
	codeForbidden    = "forbidden"
	codeNotFound     = "not_found"
	codeWrongMethod  = "wrong_method"
	codeTooSlow      = "too_slow"
	codeConflict     = "conflict"
	codeWrongMode    = "wrong_mode"
	codeKicked       = "kicked"
	codeNotHeld      = "not_held"
	codeTooLarge     = "too_large"
	codeQueueFull    = "queue_full"
	codeLimit        = "limit"
	codeUnavailable  = "unavailable"
	codeUnknown      = "outcome_unknown"
)

// Statuses has the status that goes with each code.
var Statuses = map[string]int{
	codeInvalid: http.StatusBadRequest, codeBadFilter: http.StatusBadRequest,
	codeUnauthorized: http.StatusUnauthorized,
	codeForbidden:    http.StatusForbidden,
	codeNotFound:     http.StatusNotFound,
	codeWrongMethod:  http.StatusMethodNotAllowed,
	codeTooSlow:      http.StatusRequestTimeout,
	codeConflict:     http.StatusConflict, codeWrongMode: http.StatusConflict, codeKicked: http.StatusConflict, codeNotHeld: http.StatusConflict,
	codeTooLarge:  http.StatusRequestEntityTooLarge,
	codeQueueFull: http.StatusTooManyRequests, codeLimit: http.StatusTooManyRequests,
	codeUnavailable: http.StatusServiceUnavailable,
	codeUnknown:     http.StatusGatewayTimeout,
}

// causes begins with the unknown outcome, which no other kind that an error has may hide.
var causes = []struct {
	err  error
	code string
}{
	{client.ErrOutcomeUnknown, codeUnknown}, {client.ErrInvalid, codeInvalid}, {client.ErrBadFilter, codeBadFilter},
	{client.ErrUnauthorized, codeUnauthorized}, {client.ErrForbidden, codeForbidden}, {client.ErrNotFound, codeNotFound},
	{client.ErrConflict, codeConflict}, {client.ErrWrongMode, codeWrongMode}, {client.ErrKicked, codeKicked},
	{client.ErrTooLarge, codeTooLarge}, {client.ErrQueueFull, codeQueueFull}, {client.ErrLimit, codeLimit},
}

// problem is an error as a caller gets it.
type problem struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (p *problem) Error() string { return p.Message }

func refuse(code, format string, args ...any) *problem {
	return &problem{code, fmt.Sprintf(format, args...)}
}

var (
	errStopping    = refuse(codeUnavailable, "the server is stopping: try again, here or at another")
	errInterrupted = refuse(codeUnavailable, "the request was interrupted: try again")
)

func problemOf(err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	for _, cause := range causes {
		if errors.Is(err, cause.err) {
			return &problem{cause.code, err.Error()}
		}
	}
	if errors.Is(err, client.ErrClosed) {
		return errInterrupted
	}
	return &problem{codeUnavailable, err.Error()}
}

// explain replaces an error that says only that the gateway cut a request short with the reason why it did.
func (g *Gateway) explain(x *exchange, err error) error {
	if !errors.Is(err, client.ErrClosed) && !errors.Is(err, context.Canceled) {
		return err
	}
	if ended := x.caller.client.Err(); errors.Is(ended, client.ErrRefused) {
		return ended
	}
	if g.stopping.Err() != nil {
		return errStopping
	}
	return errInterrupted
}

// answer is the body of every answer but those that have messages.
type answer struct {
	Error    *problem  `json:"error,omitempty"`
	Receipts []receipt `json:"receipts,omitzero"`
	// Unknown counts the messages, right after those with receipts, that may have been stored.
	Unknown int      `json:"unknown,omitempty"`
	NotHeld []string `json:"not_held,omitzero"`
}

func (g *Gateway) fail(x *exchange, err error) {
	p := problemOf(err)
	if passing := p.Code == codeUnavailable || p.Code == codeLimit; passing && !x.unread && web.IsEventReader(x.r) {
		g.askToComeBack(x, p)
		return
	}
	g.answer(x, answer{Error: p})
}

func (g *Gateway) answer(x *exchange, a answer) {
	status, header := http.StatusOK, x.w.Header()
	if a.Error != nil {
		status = Statuses[a.Error.Code]
	}
	switch status {
	case http.StatusUnauthorized:
		header.Set("WWW-Authenticate", "Bearer")
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		header.Set("Retry-After", "1")
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(a)
	header.Set("Content-Type", "application/json")
	header.Set("Content-Length", strconv.Itoa(text.Len()))
	if x.unread {
		// Or net/http would wait for the rest of the body before it answers.
		header.Set("Connection", "close")
		_ = http.NewResponseController(x.w).EnableFullDuplex()
	}
	x.w.WriteHeader(status)
	if g.write(x, text.Bytes()) == nil && x.unread {
		g.release(x)
		discardBody(x)
	}
}
