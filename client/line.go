package client

import (
	"errors"

	"github.com/ramify-mq/ramify/internal/wire"
)

// line is the subscribers of a tap that have one filter.
type line struct {
	tap         *tap
	filter      string
	id          wire.GroupID
	subscribers int
	// leftAt is the report that says that the last has left. Until it is confirmed, messages may still come.
	leftAt uint64
	err    error
}

// heard reports whether what comes for the line is for the receiver: a later line of its filter gets the same.
func (l *line) heard() bool {
	present := l.tap.lines[l.filter]
	return !l.tap.closed && (present == nil || present == l)
}

func (l *line) lose(reason error) {
	if l.heard() {
		l.tap.receiver.Lost(l.filter, reason)
	}
}

func (l *line) report(into *wire.Report, fresh bool) {
	switch {
	case l.subscribers > 0:
		if fresh {
			into.Added = append(into.Added, wire.NewGroup{Group: l.id, Interest: wire.Interest{Filter: l.filter}})
		}
		into.Demands = append(into.Demands, wire.Demand{Group: l.id, Consumers: l.subscribers})
	case !fresh:
		into.Removed = append(into.Removed, l.id)
	}
}

func (l *line) confirmed(seq uint64) {
	if l.subscribers == 0 && seq >= l.leftAt {
		l.tap.attachment.reporter.remove(l.id)
	}
}

func (l *line) fail(reason error) {
	l.err = reason
	if l.subscribers > 0 {
		l.lose(reason)
		delete(l.tap.lines, l.filter)
	}
}

func (l *line) beginClosing() awaitClose { return closedAlready }

func (a *attachment) loseLines(reason string) {
	lost := errors.New(reason)
	for _, g := range a.reporter.groups {
		if l, ok := g.(*line); ok {
			l.lose(lost)
		}
	}
}
