package gateway

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// charge counts memory against all requests until this one ends.
func (g *Gateway) charge(x *exchange, size int64) error {
	if x.charged+size > g.Limits.Memory {
		return refuse(codeTooLarge, "the request needs more than the %s that this server has for requests: send less at a time, or raise --memory",
			humanize.IBytes(uint64(g.Limits.Memory)))
	}
	if !g.bodies.take(size) {
		return refuse(codeLimit, "requests are using all of the %s that this server has for them: try again", humanize.IBytes(uint64(g.Limits.Memory)))
	}
	x.charged += size
	return nil
}

// readBody takes memory only as bytes come, so that a length which is merely announced costs nothing.
func (g *Gateway) readBody(x *exchange, most int64) ([]byte, error) {
	tooLarge := func() error {
		return refuse(codeTooLarge, "the request is larger than %s, which is the limit", humanize.IBytes(uint64(most)))
	}
	if x.r.ContentLength > most {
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
		room = x.r.ContentLength + 1
	}
	control, end := http.NewResponseController(x.w), time.Now().Add(maxBodyTime)
	for body := make([]byte, 0, min(room, freeBodyBytes)); ; {
		if len(body) == cap(body) {
			size := min(room, 2*int64(len(body)))
			if err := g.charge(x, size-int64(len(body))); err != nil {
				return nil, err
			}
			body = append(make([]byte, 0, size), body...)
		}
		_ = control.SetReadDeadline(time.Now().Add(min(g.Limits.ReadStall, time.Until(end))))
		n, err := x.r.Body.Read(body[len(body):cap(body)])
		switch body = body[:len(body)+n]; {
		case int64(len(body)) > most:
			return nil, tooLarge()
		case errors.Is(err, io.EOF):
			x.unread = false
			_ = control.SetReadDeadline(time.Time{})
			return body, nil
		case errors.Is(err, os.ErrDeadlineExceeded):
			return nil, refuse(codeTooSlow, "the request's body did not come: it may pause for %v, and take %v in all", g.Limits.ReadStall, maxBodyTime)
		case err != nil:
			return nil, refuse(codeInvalid, "the request's body is broken: %v", err)
		}
	}
}

// readJSON leaves the fields as they are if there is no body.
func readJSON[T any](g *Gateway, x *exchange, most int64, into *T) error {
	body, err := g.readBody(x, most)
	if err != nil || len(bytes.TrimSpace(body)) == 0 {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(into)
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if mistyped.Field == "" {
			return refuse(codeInvalid, "the request is not a JSON object")
		}
		return refuse(codeInvalid, "%q cannot be this JSON %.40s", mistyped.Field, mistyped.Value)
	}
	if err != nil {
		return refuse(codeInvalid, "the request cannot be read: %.200s", strings.TrimPrefix(err.Error(), "json: "))
	}
	if len(bytes.TrimSpace(body[decoder.InputOffset():])) > 0 {
		return refuse(codeInvalid, "more follows the request's JSON object")
	}
	return nil
}

// duration is written as "30s".
type duration time.Duration

func (d *duration) UnmarshalJSON(value []byte) error {
	if string(value) == "null" {
		return nil
	}
	var text string
	_ = json.Unmarshal(value, &text)
	parsed, err := time.ParseDuration(text)
	if err != nil {
		return refuse(codeInvalid, `%.40s is not a duration: write a string such as "30s", "500ms" or "2m"`, value)
	}
	*d = duration(parsed)
	return nil
}

func (d duration) check(field string, least, most time.Duration) error {
	if value := time.Duration(d); value < least || value > most {
		return refuse(codeInvalid, "a %q of %v is out of range: choose from %v to %v", field, value, least, most)
	}
	return nil
}

// write cuts off a caller that stops reading, and not one that takes long over a large message.
func (g *Gateway) write(x *exchange, text []byte) error {
	for chunk := range slices.Chunk(text, writeChunk) {
		x.allowWriting(g.Limits.WriteStall)
		if _, err := x.w.Write(chunk); err != nil {
			return err
		}
	}
	return nil
}

func (g *Gateway) flush(x *exchange) error {
	x.allowWriting(g.Limits.WriteStall)
	return http.NewResponseController(x.w).Flush()
}
