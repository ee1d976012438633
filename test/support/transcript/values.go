package transcript

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// option names a field by a pointer to it. One list of options serves both to write a frame and to read it.
type option struct {
	name  string
	field any
}

// formatOptions writes the options that are not zero, each after a space.
func formatOptions(options []option) (text string) {
	for _, o := range options {
		value := reflect.ValueOf(o.field).Elem()
		switch {
		case value.IsZero():
		case value.Kind() == reflect.Bool:
			text += " " + o.name
		default:
			text += " " + o.name + "=" + formatValue(value.Interface())
		}
	}
	return text
}

func (l *Line) options(options []option) {
	for _, o := range options {
		l.Option(o.name, o.field)
	}
}

// formatValue writes a value as one word. A space becomes "~", and an error is only its code.
func formatValue(value any) string {
	switch v := value.(type) {
	case wire.Ranges:
		return Offsets(v)
	case *model.Error:
		return string(v.Code)
	case wire.ConsumerID:
		return fmt.Sprint(v.Opened)
	case wire.ProducerID:
		return strings.TrimSuffix(fmt.Sprintf("%d+%d", v[0], v[1]), "+0")
	case []int, []uint64:
		return strings.ReplaceAll(strings.Trim(fmt.Sprint(v), "[]"), " ", ",")
	case []wire.Duplicate:
		var parts []string
		for _, d := range v {
			parts = append(parts, fmt.Sprintf("%d@%d", d.Position, d.Offset))
		}
		return strings.Join(parts, ",")
	}
	return strings.ReplaceAll(fmt.Sprint(value), " ", "~")
}

// parse reads what formatValue writes.
func (l *Line) parse(word string, into any) {
	var err error
	switch v := into.(type) {
	case *time.Duration:
		*v, err = time.ParseDuration(word)
	case **model.Error:
		*v = &model.Error{Code: model.Code(word), Text: word}
	case *wire.ConsumerID:
		l.parse(word, &v.Opened)
	case *wire.ProducerID:
		l.parsePair(word, "+", &v[0], &v[1])
	case *wire.Ranges:
		for part := range strings.SplitSeq(word, ",") {
			var first, last uint64
			l.parsePair(part, "-", &first, &last)
			*v = v.Append(wire.Range{First: first, End: max(first, last) + 1})
		}
	case *wire.Duplicate:
		l.parsePair(word, "@", &v.Position, &v.Offset)
	default:
		switch value := reflect.ValueOf(into).Elem(); value.Kind() {
		case reflect.String:
			value.SetString(strings.ReplaceAll(word, "~", " "))
		case reflect.Slice:
			for part := range strings.SplitSeq(word, ",") {
				element := reflect.New(value.Type().Elem())
				l.parse(part, element.Interface())
				value.Set(reflect.Append(value, element.Elem()))
			}
		default:
			_, err = fmt.Sscanln(word, into)
		}
	}
	if err != nil {
		l.Fatalf("%q: %v", word, err)
	}
}

// parsePair reads two values around a separator. The separator and the second value may be missing.
func (l *Line) parsePair(word, separator string, first, second any) {
	before, after, found := strings.Cut(word, separator)
	l.parse(before, first)
	if found {
		l.parse(after, second)
	}
}

// Offsets writes ranges with both of their ends included, as in 1-3,7.
func Offsets(ranges wire.Ranges) string {
	var parts []string
	for _, r := range ranges {
		part := fmt.Sprint(r.First)
		if r.Len() > 1 {
			part += fmt.Sprint("-", r.End-1)
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ",")
}

// Message takes the next word as a message: its body, and then any of /key:K, /topic:T, /id:I, /urgent, /delete, /delay:D and /at:D,
// which is a date so long after the start of 1970. Any other /name:value is a property, which is an integer if it can be.
func (l *Line) Message() wire.Message {
	parts := strings.Split(l.Next(), "/")
	m := wire.Message{Body: []byte(parts[0])}
	for _, part := range parts[1:] {
		switch name, value, _ := strings.Cut(part, ":"); name {
		case "key":
			m.Key = []byte(value)
		case "topic":
			m.Topic = []byte(value)
		case "id":
			m.ID = []byte(value)
		case "urgent":
			m.Urgent = true
		case "delete":
			m.Extension = m.Extension.Deleting()
		case "delay", "at":
			var d time.Duration
			l.parse(value, &d)
			m.Extension = m.Extension.Scheduling(map[string]wire.Schedule{"delay": {Delay: d}, "at": {NotBefore: int64(d)}}[name])
		default:
			property := wire.Value{Kind: wire.KindString, Bytes: []byte(value)}
			if number, err := strconv.ParseInt(value, 10, 64); err == nil {
				property = wire.Value{Kind: wire.KindInt, Int: number}
			}
			m.Props = wire.AppendProp(m.Props, name, property)
		}
	}
	return m
}

// batch takes all the words that are left as messages.
func (l *Line) batch() (batch []byte, count int) {
	for ; l.More(); count++ {
		m := l.Message()
		batch = m.Append(batch)
	}
	return batch, count
}

// bodies writes the body of each message of a batch, after a space. A long body is only its size.
func bodies(batch []byte) (text string) {
	for len(batch) > 0 {
		var m wire.Message
		batch, _ = m.Decode(batch)
		if len(m.Body) > 40 {
			m.Body = fmt.Appendf(nil, "(%d~bytes)", len(m.Body))
		}
		text += " " + string(m.Body)
	}
	return text
}
