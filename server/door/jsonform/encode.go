// Package jsonform reads and writes a message as JSON, in the form that the HTTP door and the command line share.
// Any bytes survive the round trip. Start at AppendDelivery and ParseMessage.
package jsonform

import (
	"encoding/base64"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/ramify-mq/ramify/internal/leaf/driver"
)

// pieceBytes is how much of a body is encoded at a time. It is a multiple of 3, so that base64 pads only the last piece.
const pieceBytes = 12 << 10

// Spill lets a writer pass on a large body's JSON, which may be six times the body's size, without holding all of it.
// It is called between pieces with the text so far. It returns that text, or an empty one once it has written it out.
// A nil Spill keeps everything.
type Spill func(out []byte) []byte

// AppendDelivery writes a stored message as a JSON object, with no line end in it or after it.
// An Attempt, Epoch or Reason that is zero is left out.
func AppendDelivery(out []byte, d *driver.Delivery, spill Spill) []byte {
	out = strconv.AppendUint(append(out, `{"offset":`...), d.Offset, 10)
	out = appendHeading(append(out, ','), d.Time, &d.Message)
	if d.Attempt > 0 {
		out = strconv.AppendInt(append(out, `,"attempt":`...), int64(d.Attempt), 10)
	}
	if d.Epoch > 0 {
		out = strconv.AppendUint(append(out, `,"epoch":`...), d.Epoch, 10)
	}
	out = appendTextField(out, `,"reason":`, d.Reason)
	return append(appendBody(out, d.Body, spill), '}')
}

// AppendEvent writes a subscriber's message, or a gap, as a JSON object, with no line end in it or after it.
// A message of a broadcast has no offset and no cursor.
func AppendEvent(out []byte, e *driver.Event, spill Spill) []byte {
	return AppendEventAt(out, e, e.Cursor.After(e.Offset), spill)
}

// AppendEventAt is AppendEvent for a caller that has the text of the event's cursor.
func AppendEventAt(out []byte, e *driver.Event, cursor string, spill Spill) []byte {
	if e.Gap != nil {
		out = AppendQuoted(append(out, `{"gap":{"reason":`...), e.Gap.Reason)
		return append(strconv.AppendBool(append(out, `,"live":`...), e.Gap.Live), "}}"...)
	}
	out = append(out, '{')
	if cursor != "" {
		out = strconv.AppendUint(append(out, `"offset":`...), e.Offset, 10)
		out = append(appendTextField(out, `,"cursor":`, cursor), ',')
	}
	out = appendHeading(out, e.Time, &e.Message)
	return append(appendBody(out, e.Body, spill), '}')
}

// AppendLive writes the object that says whether a coherent subscriber is live.
func AppendLive(out []byte, live bool) []byte {
	return append(strconv.AppendBool(append(out, `{"live":`...), live), '}')
}

func appendHeading(out []byte, at time.Time, m *driver.Message) []byte {
	out = append(at.UTC().AppendFormat(append(out, `"time":"`...), time.RFC3339Nano), '"')
	out = appendTextField(out, `,"topic":`, m.Topic)
	out = appendTextField(out, `,"key":`, m.Key)
	out = appendTextField(out, `,"id":`, m.ID)
	out = appendTextField(out, `,"trail":`, m.Trail)
	if m.Urgent {
		out = append(out, `,"urgent":true`...)
	}
	if m.Delete {
		out = append(out, `,"delete":true`...)
	}
	if !m.NotBefore.IsZero() {
		out = append(m.NotBefore.UTC().AppendFormat(append(out, `,"not_before":"`...), time.RFC3339Nano), '"')
	}
	if len(m.Props) == 0 {
		return out
	}
	return AppendProps(append(out, `,"props":`...), m.Props)
}

// appendTextField writes nothing for an empty text.
func appendTextField(out []byte, label, text string) []byte {
	if text == "" {
		return out
	}
	return AppendQuoted(append(out, label...), text)
}

// appendBody writes a body as text if it is UTF-8, and otherwise in base64.
func appendBody(out, body []byte, spill Spill) []byte {
	isText := utf8.Valid(body)
	if isText {
		out = append(out, `,"body":"`...)
	} else {
		out = append(out, `,"body_base64":"`...)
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
		body = body[end:]
		if spill != nil && len(body) > 0 {
			out = spill(out)
		}
	}
	return append(out, '"')
}
