package client

import (
	"strconv"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
)

// Position is a place in a queue, from which to peek or to give an app its messages. The zero value is Oldest.
type Position struct {
	_ extensible

	at model.Position
}

// Oldest is the oldest message that the queue keeps.
func Oldest() Position { return Position{} }

// Now is the next message to be stored.
func Now() Position { return Position{at: model.Position{Now: true}} }

// AtOffset is the message with that offset.
func AtOffset(offset uint64) Position { return Position{at: model.Position{Offset: &offset}} }

// AtTime is the first message that was stored then or later.
func AtTime(t time.Time) Position {
	// A stored time is in Unix nanoseconds, which cannot count every year.
	switch earliest, latest := time.Unix(0, 0), time.Unix(0, 1<<62); {
	case t.Before(earliest):
		t = earliest
	case t.After(latest):
		t = latest
	}
	return Position{at: model.Position{Time: t.UTC()}}
}

// Ago is AtTime for a time that long before the present, by the clock of the queue's primary.
func Ago(d time.Duration) Position {
	if d <= 0 {
		return Now()
	}
	return Position{at: model.Position{Ago: d}}
}

var timeLayouts = []string{time.RFC3339, "2006-01-02 15:04:05Z07:00", "2006-01-02T15:04:05", time.DateTime,
	"2006-01-02T15:04Z07:00", "2006-01-02T15:04", "2006-01-02 15:04", time.DateOnly}

// ParsePosition reads "oldest", "now", an offset, a duration ago such as 90m or 7d, or a time such as
// 2026-03-04T05:00:00Z. A time without a zone is local, and may leave out its seconds or be a date alone.
func ParsePosition(text string) (Position, error) {
	switch text {
	case "oldest":
		return Oldest(), nil
	case "now":
		return Now(), nil
	}
	if offset, err := strconv.ParseUint(text, 10, 64); err == nil {
		return AtOffset(offset), nil
	}
	if d, ok := model.ParseDuration(text); ok {
		return Ago(d), nil
	}
	for _, layout := range timeLayouts {
		if t, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return AtTime(t), nil
		}
	}
	return Position{}, leaf.Refusal(model.CodeInvalid,
		"%.80q is not a position: give oldest, now, an offset, a time such as 2026-03-04T05:00:00Z, or a duration ago such as 1h", text)
}

// String writes what ParsePosition reads.
func (p Position) String() string {
	switch {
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
