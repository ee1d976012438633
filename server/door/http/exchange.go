package httpdoor

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/server/door"
	"github.com/ramify-mq/ramify/server/door/jsonform"
)

// byteOrderMark begins the files that some editors save, and changes nothing.
const byteOrderMark = "\ufeff"

// exchange is one request and its answer.
type exchange struct {
	config *Config
	w      http.ResponseWriter
	r      *http.Request
	// token is nil until the request has been admitted.
	token *door.Token
	queue string
	// body is charged for the request's body, and for what is decoded from it.
	body door.Charge
	// unread is set while a part of the request's body may be still to come.
	unread bool
	// unsent is charged for the messages of a poll or a stream, until they are written. It is nil for other requests.
	unsent *budget.Account
	// evicted is set when others have needed that memory, or the token has ended a while ago. Nothing more is written then.
	evicted atomic.Bool
}

// charge counts more memory against the budget, until the request ends.
func (x *exchange) charge(more int) error {
	if more == 0 {
		return nil
	}
	size := x.body.Size() + more
	if size > x.config.Limits.RequestBytes {
		return door.Refuse(door.CodeTooLarge, "the request needs more than the %s that this server has for one: send less at a time, or raise --memory",
			humanize.IBytes(uint64(x.config.Limits.RequestBytes)))
	}
	if !x.body.Resize(size) {
		return errNoMemory(x.config.Memory)
	}
	return nil
}

func errNoMemory(memory *budget.Budget) error {
	return door.Refuse(door.CodeLimit, "the %s that this server has for others are in use: try again, or raise --memory", humanize.IBytes(uint64(memory.Limit())))
}

// readBody takes memory only as bytes come, so that a length which is merely announced costs nothing.
func (x *exchange) readBody(most int) ([]byte, error) {
	most = x.token.MaxRequestSize(most)
	tooLarge := func() error {
		return door.Refuse(door.CodeTooLarge, "the request is larger than %s, which is the limit", humanize.IBytes(uint64(most)))
	}
	if x.r.ContentLength > int64(most) {
		return nil, tooLarge()
	}
	if !x.unread {
		return nil, nil
	}
	if coding := x.r.Header.Get("Content-Encoding"); coding != "" && coding != "identity" {
		return nil, door.Refuse(door.CodeInvalid, "the request is encoded as %.40q: send plain JSON", coding)
	}
	// With one byte to spare, a read can show that the body has ended or is too long.
	room := most + 1
	if x.r.ContentLength > 0 {
		room = int(x.r.ContentLength) + 1
	}
	control := http.NewResponseController(x.w)
	end := time.Now().Add(maxBodyTime)
	for body := make([]byte, 0, min(room, freeBodyBytes)); ; {
		if len(body) == cap(body) {
			size := min(room, 2*len(body))
			if err := x.charge(size - len(body)); err != nil {
				return nil, err
			}
			body = append(make([]byte, 0, size), body...)
		}
		_ = control.SetReadDeadline(time.Now().Add(min(x.config.Limits.ReadStall, time.Until(end))))
		n, err := x.r.Body.Read(body[len(body):cap(body)])
		body = body[:len(body)+n]
		switch {
		case len(body) > most:
			return nil, tooLarge()
		case errors.Is(err, io.EOF):
			x.unread = false
			_ = control.SetReadDeadline(time.Time{})
			return bytes.TrimPrefix(body, []byte(byteOrderMark)), nil
		case errors.Is(err, os.ErrDeadlineExceeded):
			return nil, door.Refuse(door.CodeTooSlow, "the request's body did not come: it may pause for %v, and take %v in all", x.config.Limits.ReadStall, maxBodyTime)
		case err != nil:
			return nil, door.Refuse(door.CodeInvalid, "the request's body does not agree with its Content-Length or its chunks: %v", err)
		}
	}
}

// discardBody reads the rest of a refused request. Some callers write all before they read, and closing on their
// unread bytes would reset the connection before they saw the answer.
func (x *exchange) discardBody() {
	control := http.NewResponseController(x.w)
	end := time.Now().Add(maxDiscardTime)
	for err := control.Flush(); err == nil; {
		_ = control.SetReadDeadline(time.Now().Add(min(time.Second, time.Until(end))))
		_, err = io.CopyN(io.Discard, x.r.Body, writeChunk)
	}
}

// write cuts off a caller that stops reading, but not one that takes long over a large message.
func (x *exchange) write(text []byte) error {
	_, err := door.Write(func(portion []byte) (int, error) {
		x.allowWriting(x.config.Limits.WriteStall)
		return x.w.Write(portion)
	}, x.unsent, text, writeChunk)
	return err
}

// allowWriting gives the caller some time to take what is written next.
func (x *exchange) allowWriting(patience time.Duration) {
	_ = http.NewResponseController(x.w).SetWriteDeadline(time.Now().Add(patience))
	if x.evicted.Load() {
		x.evict()
	}
}

// evict fails the write that is under way, and all after it.
func (x *exchange) evict() {
	x.evicted.Store(true)
	_ = http.NewResponseController(x.w).SetWriteDeadline(time.Unix(1, 0))
}

// spill returns a function that writes text out once there is enough of it. It notes its first error in failure, and drops all text after that.
func (x *exchange) spill(failure *error) jsonform.Spill {
	return func(out []byte) []byte {
		if len(out) < writeChunk {
			return out
		}
		if *failure == nil {
			*failure = x.write(out)
		}
		return out[:0]
	}
}

func (x *exchange) flush() error {
	x.allowWriting(x.config.Limits.WriteStall)
	return http.NewResponseController(x.w).Flush()
}
