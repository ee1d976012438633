package jsonform

import (
	"bytes"
	"encoding/base64"
	"unicode/utf8"

	"github.com/ramify-mq/ramify/client"
)

// pieceBytes of a body are encoded at a time. It is a multiple of 3, so that base64 pads only the last piece.
const pieceBytes = 12 << 10

// Spill is given the text so far, and returns what to append to: the same, or its start once it has been written out.
type Spill func(out []byte) []byte

// StreamDelivery is AppendDelivery for a reader that is one of many: it calls spill between the pieces of a large body,
// whose JSON may be six times its size.
func StreamDelivery(out []byte, d *client.Delivery, spill Spill) []byte {
	if len(d.Body) <= pieceBytes {
		return AppendDelivery(out, d)
	}
	stored, bodiless := Delivered(d), d.Message
	stored.Message, bodiless.Body = &bodiless, nil
	return replaceBody(AppendStored(out, stored), d.Body, spill)
}

// StreamEvent is the same for AppendEvent.
func StreamEvent(out []byte, e *client.Event, spill Spill) []byte {
	if len(e.Body) <= pieceBytes {
		return AppendEvent(out, e)
	}
	bodiless := *e
	bodiless.Body = nil
	return replaceBody(AppendEvent(out, &bodiless), e.Body, spill)
}

// replaceBody needs an object whose last field is an empty body.
func replaceBody(out, body []byte, spill Spill) []byte {
	out = bytes.TrimSuffix(out, []byte(`"body":""}`))
	isText := utf8.Valid(body)
	if isText {
		out = append(out, `"body":"`...)
	} else {
		out = append(out, `"body_base64":"`...)
	}
	for len(body) > 0 {
		end := min(len(body), pieceBytes)
		if isText {
			for end < len(body) && !utf8.RuneStart(body[end]) {
				end++
			}
			out = appendEscaped(out, body[:end])
		} else {
			out = base64.StdEncoding.AppendEncode(out, body[:end])
		}
		out, body = spill(out), body[end:]
	}
	return append(out, `"}`...)
}

// appendEscaped writes the inside of a JSON string.
func appendEscaped(out, text []byte) []byte {
	start := len(out)
	out = appendQuoted(out, text)
	return append(out[:start], out[start+1:len(out)-1]...)
}
