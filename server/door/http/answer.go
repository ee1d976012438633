package httpdoor

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strconv"

	"github.com/ramify-mq/ramify/server/door"
	"github.com/ramify-mq/ramify/server/web"
)

// These are the codes that only this door has.
const (
	codeWrongMethod door.Code = "wrong_method"
	codeNotHeld     door.Code = "not_held"
)

// Statuses has the status that goes with each code.
var Statuses = map[door.Code]int{
	door.CodeInvalid:      http.StatusBadRequest,
	door.CodeBadFilter:    http.StatusBadRequest,
	door.CodeUnauthorized: http.StatusUnauthorized,
	door.CodeForbidden:    http.StatusForbidden,
	door.CodeNotFound:     http.StatusNotFound,
	codeWrongMethod:       http.StatusMethodNotAllowed,
	door.CodeTooSlow:      http.StatusRequestTimeout,
	door.CodeConflict:     http.StatusConflict,
	door.CodeWrongMode:    http.StatusConflict,
	door.CodeVersion:      http.StatusConflict,
	door.CodeKicked:       http.StatusConflict,
	codeNotHeld:           http.StatusConflict,
	door.CodeTooLarge:     http.StatusRequestEntityTooLarge,
	door.CodeQueueFull:    http.StatusTooManyRequests,
	door.CodeLimit:        http.StatusTooManyRequests,
	door.CodeUnavailable:  http.StatusServiceUnavailable,
	door.CodeUnknown:      http.StatusGatewayTimeout,
}

// answer is the body of every answer but those that have messages.
type answer struct {
	Error    *door.Problem  `json:"error,omitempty"`
	Receipts []door.Receipt `json:"receipts,omitzero"`
	// Unknown counts the messages, right after those with receipts, that may have been stored.
	Unknown int      `json:"unknown,omitempty"`
	NotHeld []string `json:"not_held,omitzero"`
}

func (x *exchange) fail(err error) {
	p := door.ProblemOf(err)
	if passing := p.Code == door.CodeUnavailable || p.Code == door.CodeLimit; passing && !x.unread && web.IsEventReader(x.r) {
		x.askToComeBack(p)
		return
	}
	x.answer(answer{Error: p})
}

func (x *exchange) answer(a answer) {
	header := x.w.Header()
	status := http.StatusOK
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
		// Without these, net/http would wait for the rest of the body before it answers.
		header.Set("Connection", "close")
		_ = http.NewResponseController(x.w).EnableFullDuplex()
	}
	x.w.WriteHeader(status)
	if x.write(text.Bytes()) == nil && x.unread {
		x.body.Release()
		x.discardBody()
	}
}
