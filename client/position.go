package client

import (
	"strconv"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/model"
)

// Position is a place in a queue, from which to peek, to listen or to give an app its messages.
// The zero value is Oldest, except that a subscriber of a stream then starts Now.
type Position struct {
	_ extensible

	at model.Position
	// oldest tells Oldest from the zero value. cursor is nil but for After.
	oldest bool
	cursor *string
}

// Oldest is the oldest message that the queue keeps.
func Oldest() Position { return Position{oldest: true} }

// After is the place that a cursor of an Event or a Subscriber names. It is only for [ListenOptions], and is checked there.
func After(cursor string) Position { return Position{cursor: &cursor} }

// stored is the position as a call takes it.
func (p Position) stored() (model.Position, error) {
	if p.cursor != nil {
		return p.at, leaf.Refusal(model.CodeInvalid, "a cursor is only for a subscriber: give oldest, now, an offset or a time here")
	}
	return p.at, nil
}

func (p Position) forSubscriber() driver.From {
	if p.cursor != nil || !p.oldest && p.at == (model.Position{}) {
		return driver.From{Cursor: p.cursor}
	}
	return driver.From{Position: &p.at}
}

// Now is the next message to be stored.
func Now() Position { return Position{at: model.Position{Now: true}} }

// AtOffset is the message with that offset.
func AtOffset(offset uint64) Position { return Position{at: model.Position{Offset: &offset}} }

// AtTime is the first message that was stored then or later.
func AtTime(t time.Time) Position { return Position{at: driver.AtTime(t)} }

// Ago is AtTime for a time that long before the present, by the clock of the queue's primary.
func Ago(d time.Duration) Position {
	if d <= 0 {
		return Now()
	}
	return Position{at: model.Position{Ago: d}}
}

// ParsePosition reads "oldest", "now", an offset, a cursor, a duration ago such as 90m or 7d, or a time such as
// 2026-03-04T05:00:00Z. A time without a zone is local, and may leave out its seconds or be a date alone.
func ParsePosition(text string) (Position, error) {
	from, err := driver.ParseFrom(text)
	if from.Position == nil {
		return Position{cursor: from.Cursor}, err
	}
	return Position{at: *from.Position, oldest: *from.Position == model.Position{}}, nil
}

// String writes what ParsePosition reads.
func (p Position) String() string {
	switch {
	case p.cursor != nil:
		return *p.cursor
	case p.at.Now:
		return "now"
	case p.at.Offset != nil:
		return strconv.FormatUint(*p.at.Offset, 10)
	case !p.at.Time.IsZero():
		return p.at.Time.Format(time.RFC3339Nano)
	case p.at.Ago > 0:
		return model.FormatDuration(p.at.Ago)
	}
	return "oldest"
}
