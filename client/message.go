package client

import (
	"time"

	"github.com/ramify-mq/ramify/internal/leaf/driver"
)

// Message is what a producer puts. In one that was received, Body and Props are read-only,
// since other receivers may share them, and stay valid for as long as they are kept.
type Message struct {
	Body []byte
	// Topic is words with dots between them, for patterns to match. It has at most 1 KiB.
	Topic string
	// Key has at most 1 KiB.
	Key   string
	Props Props
	// ID, of at most 1 KiB, makes a put safe to repeat. A queue that has stored a message with this ID within
	// its domain's dedup time does not store another: see Receipt.Duplicate. A broadcast remembers no ID.
	ID string
	// Trail is set in a message with an ID that was received from a stored queue. It is opaque, and says where and when the message
	// was stored, so that it is not taken for a duplicate when it is put back, or moved after the dedup time. Leave it as it is.
	Trail string
	// Urgent goes before every waiting message that is not. An ordered domain and a broadcast refuse it.
	Urgent bool
	// Delete removes the entry with this topic and key from a state queue. Any other queue refuses it.
	Delete bool
	// NotBefore schedules the message: a priority or a fan-out queue stores it now, and delivers it at that time, up to a year ahead.
	// Until then it costs no attempt, blocks no key and does not age. The time is by the cluster's clock, and one that has passed means now.
	NotBefore time.Time
	// Delay schedules it in the same way, for that long after it is stored, whatever any clock says. Give one of the two.
	// A message that was received has only NotBefore, which is the time that it was scheduled for.
	// In a delivery that is never in the future, even after Admin.Retry, so the message is due at once if it is passed on.
	Delay time.Duration

	// replyTo is nil but in a request or a reply.
	replyTo *driver.ReplyTo
}

// Props is a message's properties, for filters to match: at most 255, in 64 KiB. A value is a bool, an integer,
// a float, a string or a []byte. An integer is received as an int64, and a float as a float64.
type Props map[string]any

// IsRequest reports whether a message that was received can be replied to.
// It still can after it has been put in another queue as it is.
func (m *Message) IsRequest() bool { return m.replyTo.IsRequest() }

// forDriver and fill convert between the two types of a message. Both share the body and the properties.
func (m *Message) forDriver() driver.Message {
	return driver.Message{Body: m.Body, Topic: m.Topic, Key: m.Key, Props: m.Props, ID: m.ID, Trail: m.Trail, Urgent: m.Urgent, Delete: m.Delete,
		NotBefore: m.NotBefore, Delay: m.Delay, ReplyTo: m.replyTo}
}

func (m *Message) fill(from *driver.Message) {
	*m = Message{Body: from.Body, Topic: from.Topic, Key: from.Key, Props: from.Props, ID: from.ID, Trail: from.Trail, Urgent: from.Urgent, Delete: from.Delete,
		NotBefore: from.NotBefore, replyTo: from.ReplyTo}
}
