package ws

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/ramify-mq/ramify/server/door/jsonform"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/gobwas/ws"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
)

// jsonFormat has messages as package jsonform writes them.
type jsonFormat struct{}

func (jsonFormat) opCode() ws.OpCode { return ws.OpText }

func (jsonFormat) check(frame []byte) (values int, err error) {
	if !utf8.Valid(frame) {
		return 0, errors.New("it is not UTF-8")
	}
	if jsontext.Value(frame).Kind() != '{' {
		return 0, errNotAMap
	}
	c := jsonform.OpenCursor(frame)
	defer c.Close()
	for ; c.StackDepth() > 0; values++ {
		if _, err := c.ReadToken(); err != nil {
			return 0, fmt.Errorf("it is not valid JSON from byte %d on", c.InputOffset())
		}
		if c.StackDepth() > maxDepth {
			return 0, errTooDeep
		}
		if values == maxValues {
			return 0, errTooManyValues
		}
	}
	if _, err := c.ReadToken(); !errors.Is(err, io.EOF) {
		return 0, errNotAMap
	}
	return values, nil
}

func (jsonFormat) kindOf(value []byte) kind {
	switch value[0] {
	case 'n':
		return null
	case '[':
		return list
	case '{':
		return object
	}
	return scalar
}

func (jsonFormat) members(object []byte) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		for quoted, value := range jsonform.Members(object) {
			if !yield(jsonform.Text(quoted), value) {
				return
			}
		}
	}
}

func (jsonFormat) items(list []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		c := jsonform.OpenCursor(list)
		defer c.Close()
		for c.More() && yield(c.Value()) {
		}
	}
}

func (jsonFormat) scalar(value []byte) (any, error) {
	if !jsonform.IsScalar(value) {
		return nil, errNotScalar
	}
	return jsonform.Scalar(value)
}

func (f jsonFormat) message(value []byte) (driver.Message, error) {
	if f.kindOf(value) != object {
		return driver.Message{}, errNotAMessage
	}
	return jsonDialect.ParseMessage(value)
}

var jsonDialect = jsonform.Dialect{Ignored: ownFields, ReadDelay: func(value []byte) (time.Duration, error) {
	delay, err := readDelay(jsonFormat{}, value)
	if err != nil {
		return 0, fmt.Errorf(`"delay": %w`, err)
	}
	return delay, nil
}}

func (jsonFormat) marshal(frame any) []byte {
	text, _ := json.Marshal(frame) // Every frame has this form.
	return text
}

func (jsonFormat) beginMessages(out []byte, head messagesHead) []byte {
	out = append(append(out, `{"op":"`...), head.op...)
	out = strconv.AppendUint(append(out, `","id":`...), head.id, 10)
	if head.seq != 0 {
		out = strconv.AppendUint(append(out, `,"seq":`...), head.seq, 10)
	}
	if head.timed {
		out = append(out, `,"timed":true`...)
	}
	return append(out, `,"messages":[`...)
}

func (jsonFormat) endMessages(out []byte) []byte { return append(out, "]}"...) }

func (jsonFormat) separator() string { return "," }

func (f jsonFormat) appendEvent(out []byte, event *driver.Event, cursor string) []byte {
	return f.endMessage(reopen(jsonform.AppendEventAt(out, event, cursor, nil)), replyToOf(&event.Message))
}

func (f jsonFormat) appendDelivery(out []byte, d *driver.Tagged, replyTo string) []byte {
	out = reopen(jsonform.AppendDelivery(out, &d.Delivery, nil))
	return f.endMessage(strconv.AppendUint(append(out, `,"tag":`...), d.Tag, 10), replyTo)
}

// reopen takes the closing brace off an object, so that more fields can follow.
func reopen(out []byte) []byte { return out[:len(out)-len("}")] }

func (jsonFormat) endMessage(out []byte, replyTo string) []byte {
	if replyTo != "" {
		out = jsonform.AppendQuoted(append(out, `,"reply_to":`...), replyTo)
	}
	return append(out, '}')
}

func (jsonFormat) appendCursor(out, text []byte) []byte {
	return append(append(append(out, '"'), text...), '"')
}
