package wire

import (
	"encoding/binary"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
)

// MaxScheduleAhead is how far in the future a message may be due: a year, even a leap year.
const MaxScheduleAhead = 366 * 24 * time.Hour

// Schedule says when a message is due. At most one field is set, and the zero value means at once.
type Schedule struct {
	// NotBefore is a date, in Unix nanoseconds.
	NotBefore int64
	// Delay counts from when the message is stored.
	Delay time.Duration
}

// Scheduling adds TagNotBefore or TagDelay, unless the schedule is zero.
func (e Extension) Scheduling(s Schedule) Extension {
	switch {
	case s.NotBefore != 0:
		return e.With(TagNotBefore, binary.AppendVarint(nil, s.NotBefore))
	case s.Delay != 0:
		return e.With(TagDelay, binary.AppendVarint(nil, int64(s.Delay)))
	}
	return e
}

// Schedule reads when the message is due.
func (m *Message) Schedule() Schedule {
	if len(m.Extension) == 0 {
		return Schedule{}
	}
	if date, _ := binary.Varint(m.Extension.Get(TagNotBefore)); date != 0 {
		return Schedule{NotBefore: date}
	}
	delay, _ := binary.Varint(m.Extension.Get(TagDelay))
	return Schedule{Delay: time.Duration(delay)}
}

// Scheduled reports whether the message names a time at which it is due.
func (m *Message) Scheduled() bool { return m.Schedule() != Schedule{} }

// Check refuses a schedule that a cluster at some level cannot keep, at the present date.
func (s Schedule) Check(level model.Level, today time.Time) *model.Error {
	switch {
	case s == Schedule{}:
		return nil
	case level < model.Level5:
		return model.Errorf(model.CodeVersion, "a scheduled message needs a cluster at level %d, and proxies of the same release: "+
			"upgrade the servers between this client and the queue, and the nodes that \"ramify status\" names", model.Level5)
	case s.Delay < 0 || s.Delay > MaxScheduleAhead:
		return model.Errorf(model.CodeInvalid, "a message may be delayed by up to a year (366d), and not by %s", model.FormatDuration(s.Delay))
	case s.NotBefore > today.Add(MaxScheduleAhead).UnixNano():
		return model.Errorf(model.CodeInvalid, "a message may be scheduled up to a year (366d) ahead, which is until %s",
			today.Add(MaxScheduleAhead).UTC().Format(time.RFC3339))
	}
	return nil
}

// CheckSchedules is Schedule.Check for each message of a batch that CheckBatch has passed.
func CheckSchedules(batch []byte, level model.Level, today time.Time) *model.Error {
	var m Message
	for len(batch) > 0 {
		batch, _ = m.Decode(batch)
		if refusal := m.Schedule().Check(level, today); refusal != nil {
			return refusal
		}
	}
	return nil
}
