package jsonform

import (
	"encoding/base64"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/ramify-mq/ramify/client"
)

// Stored is a message of a queue, delivered or only looked at. An Attempt, Epoch or Reason that is zero does not apply.
type Stored struct {
	*client.Message
	Offset  uint64
	Time    time.Time
	Attempt int
	Epoch   uint64
	Reason  string
}

// Delivered is a delivery as it is written.
func Delivered(d *client.Delivery) Stored {
	return Stored{Message: &d.Message, Offset: d.Offset, Time: d.Time, Attempt: d.Attempt, Epoch: d.Epoch, Reason: d.Reason}
}

// AppendStored writes a stored message as a JSON object, with no line end in it or after it.
func AppendStored(out []byte, s Stored) []byte {
	out = strconv.AppendUint(append(out, `{"offset":`...), s.Offset, 10)
	out = appendHeading(append(out, ','), s.Time, s.Message)
	if s.Attempt > 0 {
		out = strconv.AppendInt(append(out, `,"attempt":`...), int64(s.Attempt), 10)
	}
	if s.Epoch > 0 {
		out = strconv.AppendUint(append(out, `,"epoch":`...), s.Epoch, 10)
	}
	if s.Reason != "" {
		out = appendQuoted(append(out, `,"reason":`...), s.Reason)
	}
	return append(appendBody(out, s.Body), '}')
}

// AppendDelivery is AppendStored for a delivery.
func AppendDelivery(out []byte, d *client.Delivery) []byte { return AppendStored(out, Delivered(d)) }

// AppendEvent writes a message of a broadcast, or a gap, as a JSON object, with no line end in it or after it.
func AppendEvent(out []byte, e *client.Event) []byte {
	if e.Gap != nil {
		out = appendQuoted(append(out, `{"gap":{"reason":`...), e.Gap.Reason)
		return append(strconv.AppendBool(append(out, `,"live":`...), e.Gap.Live), "}}"...)
	}
	out = appendHeading(append(out, '{'), e.Time, &e.Message)
	return append(appendBody(out, e.Body), '}')
}

func appendHeading(out []byte, at time.Time, m *client.Message) []byte {
	out = append(at.UTC().AppendFormat(append(out, `"time":"`...), time.RFC3339Nano), '"')
	if m.Topic != "" {
		out = appendQuoted(append(out, `,"topic":`...), m.Topic)
	}
	if m.Key != "" {
		out = appendQuoted(append(out, `,"key":`...), m.Key)
	}
	if m.ID != "" {
		out = appendQuoted(append(out, `,"id":`...), m.ID)
	}
	if m.Trail != "" {
		out = appendQuoted(append(out, `,"trail":`...), m.Trail)
	}
	if m.Urgent {
		out = append(out, `,"urgent":true`...)
	}
	if len(m.Props) == 0 {
		return out
	}
	return AppendProps(append(out, `,"props":`...), m.Props)
}

// AppendProps writes the properties of a message that was received as a JSON object.
func AppendProps(out []byte, props client.Props) []byte {
	if len(props) == 0 {
		return append(out, "{}"...)
	}
	// The usual few names stay on the stack.
	names := make([]string, 0, 16)
	for name := range props {
		names = append(names, name)
	}
	slices.Sort(names)
	out = append(out, '{')
	for _, name := range names {
		out = append(appendProp(out, props, name), ',')
	}
	out[len(out)-1] = '}'
	return out
}

func appendBody(out, body []byte) []byte {
	if utf8.Valid(body) {
		return appendQuoted(append(out, `,"body":`...), body)
	}
	return append(base64.StdEncoding.AppendEncode(append(out, `,"body_base64":"`...), body), '"')
}
