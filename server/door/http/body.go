package httpdoor

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/server/door/jsonform"
)

// byteOrderMark begins the files that some editors save, and changes nothing.
const byteOrderMark = "\ufeff"

// charge counts more memory against the budget, until the request is released.
func (g *Gateway) charge(x *exchange, more int) error {
	if more == 0 {
		return nil
	}
	size := x.charged.Size() + more
	if size > g.Limits.RequestBytes {
		return refuse(codeTooLarge, "the request needs more than the %s that this server has for one: send less at a time, or raise --memory",
			humanize.IBytes(uint64(g.Limits.RequestBytes)))
	}
	// The old charge goes first, or a request that is alone would be in its own way.
	g.release(x)
	block := budget.NewBlock(size)
	if !g.bodies.TryHold(block) {
		return g.errNoMemory()
	}
	x.charged = block
	return nil
}

func (g *Gateway) release(x *exchange) {
	g.bodies.Drop(x.charged)
	x.charged = nil
}

func (g *Gateway) errNoMemory() error {
	return refuse(codeLimit, "the %s that this server has for others are in use: try again, or raise --memory", humanize.IBytes(uint64(g.Memory.Limit())))
}

// readBody takes memory only as bytes come, so that a length which is merely announced costs nothing.
func (g *Gateway) readBody(x *exchange, most int) ([]byte, error) {
	tooLarge := func() error {
		return refuse(codeTooLarge, "the request is larger than %s, which is the limit", humanize.IBytes(uint64(most)))
	}
	if x.r.ContentLength > int64(most) {
		return nil, tooLarge()
	}
	if !x.unread {
		return nil, nil
	}
	if coding := x.r.Header.Get("Content-Encoding"); coding != "" && coding != "identity" {
		return nil, refuse(codeInvalid, "the request is encoded as %.40q: send plain JSON", coding)
	}
	// One byte to spare shows the end, or the excess.
	room := most + 1
	if x.r.ContentLength > 0 {
		room = int(x.r.ContentLength) + 1
	}
	control, end := http.NewResponseController(x.w), time.Now().Add(maxBodyTime)
	for body := make([]byte, 0, min(room, freeBodyBytes)); ; {
		if len(body) == cap(body) {
			size := min(room, 2*len(body))
			if err := g.charge(x, size-len(body)); err != nil {
				return nil, err
			}
			body = append(make([]byte, 0, size), body...)
		}
		_ = control.SetReadDeadline(time.Now().Add(min(g.Limits.ReadStall, time.Until(end))))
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
			return nil, refuse(codeTooSlow, "the request's body did not come: it may pause for %v, and take %v in all", g.Limits.ReadStall, maxBodyTime)
		case err != nil:
			return nil, refuse(codeInvalid, "the request's body does not agree with its Content-Length or its chunks: %v", err)
		}
	}
}

// discardBody lets a caller that writes all before it reads come to the answer, which it would otherwise lose to a reset.
func discardBody(x *exchange) {
	control, end := http.NewResponseController(x.w), time.Now().Add(maxDiscardTime)
	for err := control.Flush(); err == nil; {
		_ = control.SetReadDeadline(time.Now().Add(min(time.Second, time.Until(end))))
		_, err = io.CopyN(io.Discard, x.r.Body, writeChunk)
	}
}

// write cuts off a caller that stops reading, and not one that takes long over a large message.
func (g *Gateway) write(x *exchange, text []byte) error {
	for len(text) > 0 {
		n := x.unsent.Portion(min(len(text), writeChunk))
		x.allowWriting(g.Limits.WriteStall)
		if _, err := x.w.Write(text[:n]); err != nil {
			return err
		}
		x.unsent.Moved()
		text = text[n:]
	}
	return nil
}

// spill writes text out when there is enough of it. After a failure, which it keeps, it drops the text.
func (g *Gateway) spill(x *exchange, failure *error) jsonform.Spill {
	return func(out []byte) []byte {
		if len(out) < writeChunk {
			return out
		}
		if *failure == nil {
			*failure = g.write(x, out)
		}
		return out[:0]
	}
}

func (g *Gateway) flush(x *exchange) error {
	x.allowWriting(g.Limits.WriteStall)
	return http.NewResponseController(x.w).Flush()
}
