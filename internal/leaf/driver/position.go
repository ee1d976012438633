package driver

import (
	"strconv"
	"strings"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
)

var timeLayouts = []string{time.RFC3339, "2006-01-02 15:04:05Z07:00", "2006-01-02T15:04:05", time.DateTime,
	"2006-01-02T15:04Z07:00", "2006-01-02T15:04", "2006-01-02 15:04", time.DateOnly}

// ParseFrom reads a cursor or a position, as client.ParsePosition describes.
func ParseFrom(text string) (From, error) {
	if strings.HasPrefix(leaf.TrimCursor(text), leaf.CursorPrefix) {
		_, err := leaf.ParseCursor(text)
		return From{Cursor: &text}, err
	}
	if at, ok := parsePosition(text); ok {
		return From{Position: &at}, nil
	}
	return From{}, leaf.Refusal(model.CodeInvalid,
		"%.80q is not a position: give oldest, now, an offset, a time such as 2026-03-04T05:00:00Z, a duration ago such as 1h, or a whole cursor", text)
}

func parsePosition(text string) (_ model.Position, ok bool) {
	if text == "oldest" || text == "now" {
		return model.Position{Now: text == "now"}, true
	}
	if offset, err := strconv.ParseUint(text, 10, 64); err == nil {
		return model.Position{Offset: &offset}, true
	}
	if d, ok := model.ParseDuration(text); ok {
		return model.Position{Now: d <= 0, Ago: max(d, 0)}, true
	}
	if t, ok := ParseTime(text); ok {
		return AtTime(t), true
	}
	return model.Position{}, false
}

// ParseTime reads a time as people type it. One without a zone is local, and may leave out its seconds or be a date alone.
func ParseTime(text string) (_ time.Time, ok bool) {
	for _, layout := range timeLayouts {
		if t, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

// AtTime is the position of a time. A stored time is in Unix nanoseconds, which cannot count every year.
func AtTime(t time.Time) model.Position {
	switch earliest, latest := time.Unix(0, 0), time.Unix(0, 1<<62); {
	case t.Before(earliest):
		t = earliest
	case t.After(latest):
		t = latest
	}
	return model.Position{Time: t.UTC()}
}
