// Package lines turns the command line's text into messages, and messages into text. Reader cuts an input into lines,
// and Objects cuts it into JSON objects. Fields and ParseProps make properties. The JSON form of a whole message
// is that of package jsonform, which this file adapts to the client's types.
package lines

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/door/jsonform"
)

// MaxJSONBytes is the size of the longest JSON form of a message whose body has maxBody bytes.
func MaxJSONBytes(maxBody int) int {
	const longestEscape, namesAndNumbers = len(`\u0000`), 16 << 10
	return longestEscape*(maxBody+wire.MaxTopicBytes+2*wire.MaxKeyBytes+wire.MaxPropsBytes+wire.MaxReasonBytes) + namesAndNumbers
}

// ParseMessage is [jsonform.ParseMessage] for a client.
func ParseMessage(object []byte) (client.Message, error) {
	m, err := jsonform.ParseMessage(object)
	return client.Message{Body: m.Body, Topic: m.Topic, Key: m.Key, Props: m.Props, ID: m.ID, Trail: m.Trail, Urgent: m.Urgent, Delete: m.Delete,
		NotBefore: m.NotBefore, Delay: m.Delay}, err
}

func forDriver(m *client.Message) driver.Message {
	return driver.Message{Body: m.Body, Topic: m.Topic, Key: m.Key, Props: m.Props, ID: m.ID, Trail: m.Trail, Urgent: m.Urgent, Delete: m.Delete,
		NotBefore: m.NotBefore}
}

// AppendDelivery is [jsonform.AppendDelivery] for a client. It leaves out an Attempt, Epoch or Reason that is zero.
func AppendDelivery(out []byte, d *client.Delivery) []byte {
	delivery := driver.Delivery{Message: forDriver(&d.Message), Offset: d.Offset, Time: d.Time, Attempt: d.Attempt, Epoch: d.Epoch, Reason: d.Reason}
	return jsonform.AppendDelivery(out, &delivery, nil)
}

// AppendEvent is [jsonform.AppendEvent] for a client.
func AppendEvent(out []byte, e *client.Event) []byte {
	event := driver.Event{Message: forDriver(&e.Message), Time: e.Time, Offset: e.Offset}
	if e.Gap != nil {
		event.Gap = &driver.Gap{Reason: e.Gap.Reason, Live: e.Gap.Live}
	}
	return jsonform.AppendEventAt(out, &event, e.Cursor(), nil)
}

// ParseProps reads properties typed as NAME=VALUE. A value that JSON would read as a number, a bool or a string is
// that. Any other is the string that was typed, so 5 is a number, and 02134 and "5" with its quotes are strings.
func ParseProps(typed []string) (client.Props, error) {
	props := make(client.Props, len(typed))
	for _, assignment := range typed {
		name, text, found := strings.Cut(assignment, "=")
		if !found || name == "" {
			return nil, fmt.Errorf("%.80q is not a property: write NAME=VALUE", assignment)
		}
		if _, twice := props[name]; twice {
			return nil, fmt.Errorf("property %.80q is given twice", name)
		}
		value := []byte(text)
		if !jsontext.Value(value).IsValid(jsonform.Lenient) || strings.TrimSpace(text) != text || !jsonform.IsScalar(value) {
			props[name] = text
			continue
		}
		if !utf8.Valid(value) {
			return nil, fmt.Errorf("property %.80q: %w", name, jsonform.ErrNotUTF8)
		}
		var err error
		if props[name], err = jsonform.Scalar(value); err != nil {
			return nil, fmt.Errorf("property %.80q: %w", name, err)
		}
	}
	return props, nil
}
