package driver

import (
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// schedule adds the message's due time to its encoding, or refuses one that the queue cannot keep.
// A time that has passed is left out where it would be refused, so that a message which was once scheduled can be moved anywhere.
func (m *Message) schedule(w *wire.Message, mode model.Mode, level model.Level) error {
	if m.NotBefore.IsZero() && m.Delay == 0 {
		return nil
	}
	now := time.Now()
	when := wire.Schedule{Delay: m.Delay}
	switch canSchedule := mode.Acked() && level >= model.Level5; {
	case m.NotBefore.IsZero():
	case m.Delay != 0:
		return leaf.Refusal(model.CodeInvalid, "a message has either a delay or a time before which it is not delivered, and this one has both")
	case m.NotBefore.After(now) || canSchedule:
		when.NotBefore = max(AtTime(m.NotBefore).Time.UnixNano(), 1)
	}
	w.Extension = w.Extension.Scheduling(when)
	// In any other mode, wire.CheckMessage gives the better reason.
	if refusal := when.Check(level, now); refusal != nil && mode.Acked() {
		return leaf.FromModel(refusal)
	}
	return nil
}

// receiveSchedule sets NotBefore. A delay becomes the time at which it ended, so that the message is not delayed again when it is moved.
func (m *Message) receiveSchedule(w *wire.Message, at Origin) {
	switch when := w.Schedule(); {
	case when.NotBefore != 0:
		m.NotBefore = time.Unix(0, when.NotBefore)
	case when.Delay != 0:
		m.NotBefore = at.Time.Add(when.Delay)
	}
}
