package ws

import (
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/gobwas/ws"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/wire"
)

// The subprotocols.
const (
	msgpackProtocol = "ramify.msgpack"
	jsonProtocol    = "ramify.json"
)

func isSubprotocol(name string) bool { return name == msgpackProtocol || name == jsonProtocol }

func formatOf(subprotocol string) format {
	if subprotocol == msgpackProtocol {
		return msgpackFormat{}
	}
	return jsonFormat{}
}

// format is the encoding of a connection's frames.
type format interface {
	opCode() ws.OpCode
	decoder
	encoder
}

// decoder reads frames in place. All its methods but check take only values of a frame that has passed check.
type decoder interface {
	// check makes sure that a frame is one map within maxDepth and maxValues, and counts its names and values.
	check(frame []byte) (values int, err error)
	kindOf(value []byte) kind
	members(object []byte) iter.Seq2[string, []byte]
	items(list []byte) iter.Seq[[]byte]
	// scalar returns a bool, an int64, a float64, a string, or a []byte that is a part of value.
	scalar(value []byte) (any, error)
	// message reads one that is to be put. Its body may be a part of value.
	message(value []byte) (driver.Message, error)
}

type encoder interface {
	// marshal encodes one of the types in frames.go.
	marshal(frame any) []byte
	// Between beginMessages and endMessages come so many messages, with a separator between them.
	beginMessages(out []byte, head messagesHead) []byte
	endMessages(out []byte) []byte
	separator() string
	// appendEvent leaves the offset out if the cursor is empty.
	appendEvent(out []byte, event *driver.Event, cursor string) []byte
	appendDelivery(out []byte, d *driver.Tagged, replyTo string) []byte
	// appendCursor writes a cursor's text as appendEvent does.
	appendCursor(out, text []byte) []byte
}

type kind int

const (
	null kind = iota
	scalar
	list
	object
)

var (
	errNotAMap       = errors.New(`it must be one map, such as {"op":"ping"}`)
	errTooDeep       = fmt.Errorf("it is nested more than %d levels deep", maxDepth)
	errTooManyValues = fmt.Errorf("it has more than %d names and values", maxValues)
	errNotScalar     = errors.New("it must be neither a list nor a map")
	errNotAMessage   = errors.New(`it must be a map such as {"body":"..."}`)
)

// ownFields are those that this door adds to a message, and that a put ignores.
var ownFields = []string{"tag", "reply_to"}

// readDelay reads the "delay" of a message that is to be put. Like every duration of this protocol, it is in milliseconds.
func readDelay(from decoder, value []byte) (time.Duration, error) {
	scalar, err := from.scalar(value)
	milliseconds, ok := integerOf(scalar)
	if most := wire.MaxScheduleAhead.Milliseconds(); err != nil || !ok || milliseconds < 0 || milliseconds > most {
		return 0, fmt.Errorf("it must be a whole number of milliseconds, from 0 to %d, which is a year", most)
	}
	return time.Duration(milliseconds) * time.Millisecond, nil
}

// replyToOf is what a client is shown of a message that is not a reply to itself. Any producer may have written the field.
func replyToOf(m *driver.Message) string {
	if m.ReplyTo.IsRequest() {
		return m.ReplyTo.String()
	}
	return ""
}
