package jsonform

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// ErrGap is the JSON form of a gap, or what AppendLive writes, where that of a message was expected.
var ErrGap = errors.New("it is a gap or a change of being live, not a message")

// ErrTooManyProps is a message beyond wire.MaxProps.
var ErrTooManyProps = fmt.Errorf("the message has more than %d properties, which is the limit", wire.MaxProps)

// ParseMessage reads what AppendDelivery and AppendEvent write, and ignores the fields that only a broker sets.
// It takes an object that SplitList has returned or IsObject has passed.
// A null is as if the field were absent. The body may be a part of object.
func ParseMessage(object []byte) (driver.Message, error) { return Dialect{}.ParseMessage(object) }

// Dialect is how a protocol departs from the form that the HTTP door and the command line share.
type Dialect struct {
	// Ignored names the fields that it adds to a received message.
	Ignored []string
	// ReadDelay, if it is set, reads the JSON value of "delay", which is otherwise a text such as "10m".
	ReadDelay func(value []byte) (time.Duration, error)
}

// ParseMessage is the function [ParseMessage], in this dialect.
func (d Dialect) ParseMessage(object []byte) (driver.Message, error) {
	var m driver.Message
	for quoted, value := range Members(object) {
		name, err := Unquote(quoted)
		if string(name) == "live" && isLiveNotice(object) {
			return driver.Message{}, ErrGap
		}
		if err == nil && !slices.Contains(d.Ignored, string(name)) {
			err = d.setField(&m, name, value)
		}
		if err != nil {
			return driver.Message{}, err
		}
	}
	if err := CheckNotEmpty(&m); err != nil {
		return driver.Message{}, err
	}
	return m, nil
}

// CheckNotEmpty refuses a message that was given nothing, not even an empty body.
func CheckNotEmpty(m *driver.Message) error {
	if m.Body == nil && m.Topic == "" && m.Key == "" && m.Props == nil && !m.Delete {
		return errors.New(`it has no "body"`)
	}
	return nil
}

// SetByBroker reports whether a field is one that a received message has, and that a put ignores.
func SetByBroker(name string) bool {
	switch name {
	case "offset", "cursor", "shard", "time", "attempt", "epoch", "reason", "lease":
		return true
	}
	return false
}

// isLiveNotice reports whether an object has nothing but "live". With more it may be somebody's data, which must not be skipped.
func isLiveNotice(object []byte) bool {
	for quoted, value := range Members(object) {
		if Text(quoted) != "live" || value[0] != 't' && value[0] != 'f' {
			return false
		}
	}
	return true
}

func (d Dialect) setField(m *driver.Message, name, value []byte) (err error) {
	if value[0] == 'n' || SetByBroker(string(name)) {
		return nil
	}
	switch string(name) {
	case "gap":
		return ErrGap
	case "topic":
		m.Topic, err = stringField[string](name, value)
	case "key":
		m.Key, err = stringField[string](name, value)
	case "id":
		m.ID, err = stringField[string](name, value)
	case "trail":
		m.Trail, err = stringField[string](name, value)
	case "urgent":
		m.Urgent, err = boolField(name, value)
	case "delete":
		m.Delete, err = boolField(name, value)
	case "not_before":
		m.NotBefore, err = timeField(name, value)
	case "delay":
		m.Delay, err = d.delayField(value)
	case "props":
		m.Props, err = parsePropsObject(value)
	case "body", "body_base64":
		if m.Body != nil {
			return errors.New(`it has two bodies: give one "body" or one "body_base64"`)
		}
		m.Body, err = stringField[[]byte](name, value)
		if err == nil && string(name) == "body_base64" {
			if m.Body, err = base64.StdEncoding.AppendDecode([]byte{}, m.Body); err != nil {
				return fmt.Errorf(`"body_base64": %w`, err)
			}
		}
	default:
		return &UnknownFieldError{string(name)}
	}
	return err
}

// UnknownFieldError is an object that is not the JSON form of a message.
type UnknownFieldError struct{ Name string }

func (e *UnknownFieldError) Error() string {
	return fmt.Sprintf("a message has no field %.80q, only body or body_base64, topic, key, id, urgent, delete, not_before, delay and props", e.Name)
}

func boolField(name, value []byte) (bool, error) {
	if value[0] != 't' && value[0] != 'f' {
		return false, fmt.Errorf("%q must be true or false", name)
	}
	return value[0] == 't', nil
}

func timeField(name, value []byte) (time.Time, error) {
	text, _ := stringField[string](name, value)
	t, err := ParseTime(text)
	if err != nil {
		return t, fmt.Errorf("%q %w", name, err)
	}
	return t, nil
}

// ParseTime reads the text of "not_before". It needs a zone, since the reader's own may not be the writer's.
func ParseTime(text string) (time.Time, error) {
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return t, errors.New(`must be a time with its zone, such as "2027-03-04T05:00:00Z"`)
	}
	return t, nil
}

func (d Dialect) delayField(value []byte) (time.Duration, error) {
	if d.ReadDelay != nil {
		return d.ReadDelay(value)
	}
	text, _ := stringField[string](nil, value)
	delay, ok := model.ParseDuration(text)
	if !ok {
		return 0, errors.New(`"delay" must be a length of time such as "30s", "10m" or "7d"`)
	}
	return delay, nil
}

func stringField[Bytes string | []byte](name, value []byte) (none Bytes, _ error) {
	if value[0] != '"' {
		return none, fmt.Errorf("%q must be a string", name)
	}
	text, err := Unquote(value)
	if err != nil {
		return none, fmt.Errorf(`%q: %w, or give a body that is not text as "body_base64"`, name, err)
	}
	return Bytes(text), nil
}

func parsePropsObject(object []byte) (map[string]any, error) {
	if object[0] != '{' {
		return nil, errors.New(`"props" must be an object`)
	}
	props := map[string]any{}
	for quoted, value := range Members(object) {
		name, err := Unquote(quoted)
		if err != nil {
			return nil, err
		}
		if IsScalar(value) {
			props[string(name)], err = Scalar(value)
		} else if value[0] != 'n' {
			props[string(name)], err = tagged(value)
		}
		if err != nil {
			return nil, fmt.Errorf("property %.80q: %w", name, err)
		}
		if len(props) > wire.MaxProps {
			return nil, ErrTooManyProps
		}
	}
	return props, nil
}

// ErrTooMany is a list with more messages than its reader takes.
var ErrTooMany = errors.New("it has too many messages")

// SplitList cuts {"messages":[...]} into its messages, at most so many, for ParseMessage. They are parts of text.
// It also reads the one other field that the object may have.
func SplitList(text []byte, most int) (objects [][]byte, waitApplied bool, err error) {
	const form = `write {"messages":[{"body":"..."}]}`
	if !utf8.Valid(text) {
		return nil, false, errors.New(`it is not UTF-8, which JSON must be: give other bytes as "body_base64"`)
	}
	if !IsObject(text) {
		return nil, false, errors.New("it is not a JSON object: " + form)
	}
	var list, wait []byte
	for quoted, value := range Members(text) {
		switch name := Text(quoted); {
		case name == "messages" && list == nil:
			list = value
		case name == "wait_applied" && wait == nil:
			wait = value
		default:
			return nil, false, fmt.Errorf("its field %.80q is not expected: %s", name, form)
		}
	}
	switch string(wait) {
	case "true":
		waitApplied = true
	case "false", "null", "":
	default:
		return nil, false, errors.New(`"wait_applied" must be true or false`)
	}
	if list == nil || list[0] != '[' {
		return nil, false, errors.New(`it has no list of "messages": ` + form)
	}
	c := OpenCursor(list)
	defer c.Close()
	for c.More() {
		if len(objects) == most {
			return nil, false, ErrTooMany
		}
		objects = append(objects, c.Value())
	}
	return objects, waitApplied, nil
}
