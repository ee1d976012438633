// Package lines turns the command line's text into messages, and messages into text. Reader cuts an input into lines,
// and Objects cuts it into JSON objects. Fields and ParseProps make properties. The JSON form of a whole message
// is that of package lines, which this file adapts to the client's types.
package lines

import (
	"time"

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
	return client.Message{Body: m.Body, Topic: m.Topic, Key: m.Key, Props: m.Props, ID: m.ID, Trail: m.Trail, Urgent: m.Urgent}, err
}

func forDriver(m *client.Message) driver.Message {
	return driver.Message{Body: m.Body, Topic: m.Topic, Key: m.Key, Props: m.Props, ID: m.ID, Trail: m.Trail, Urgent: m.Urgent}
}

// Stored is a message of a queue, delivered or only looked at. An Attempt, Epoch or Reason that is zero does not apply.
type Stored struct {
	*client.Message
	Offset  uint64
	Time    time.Time
	Attempt int
	Epoch   uint64
	Reason  string
}

// Delivered is the part of a delivery that is written.
func Delivered(d *client.Delivery) Stored {
	return Stored{Message: &d.Message, Offset: d.Offset, Time: d.Time, Attempt: d.Attempt, Epoch: d.Epoch, Reason: d.Reason}
}

// AppendStored is [jsonform.AppendDelivery] for a client.
func AppendStored(out []byte, s Stored) []byte {
	d := driver.Delivery{Message: forDriver(s.Message), Offset: s.Offset, Time: s.Time, Attempt: s.Attempt, Epoch: s.Epoch, Reason: s.Reason}
	return jsonform.AppendDelivery(out, &d, nil)
}

// AppendEvent is [jsonform.AppendEvent] for a client.
func AppendEvent(out []byte, e *client.Event) []byte {
	event := driver.Event{Message: forDriver(&e.Message), Time: e.Time}
	if e.Gap != nil {
		event.Gap = &driver.Gap{Reason: e.Gap.Reason, Live: e.Gap.Live}
	}
	return jsonform.AppendEvent(out, &event, nil)
}
