package client

import (
	"context"
	"errors"
	"slices"

	"github.com/ramify-mq/ramify/internal/wire"
)

// Tap follows many filters of a broadcast in one order, for a program that passes messages on to subscribers of
// its own. Others want a [Subscriber].
type Tap struct {
	attachment *attachment
	receiver   TapReceiver

	// The attachment's mutex guards the rest.
	lines map[string]*Line
	// matches is those of the frame that is being read.
	matches []Match
	closed  bool
}

// TapReceiver is called by the reader of the connection, one call at a time. It must not block, nor call the client.
type TapReceiver interface {
	// Receive gives messages in their order, and which of them each filter matches. It may keep only the events.
	Receive(events []Event, matches []Match)
	// Lost says that the filter's subscribers may miss messages from here on.
	Lost(filter string, reason error)
}

// Match is the events that one filter matches, as ascending indexes.
type Match struct {
	Filter  string
	Indexes []int
}

// Line is the subscribers of a Tap that have one filter.
type Line struct {
	tap         *Tap
	filter      string
	id          wire.GroupID
	subscribers int
	// leftAt is the report that says that the last has left. Until it is confirmed, messages may still come.
	leftAt uint64
	err    error
}

// Tap opens a broadcast queue, and makes it if it is new. It blocks until the queue's primary answers or ctx ends.
func (c *Client) Tap(ctx context.Context, queue string, receiver TapReceiver) (*Tap, error) {
	a, err := c.attach(ctx, queue, toGet)
	if err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.queue.Domain.Mode != wire.Broadcast {
		a.leave()
		return nil, newFailure(a.name+" stores its messages: only a broadcast queue can be tapped", ErrRefused, ErrWrongMode)
	}
	return &Tap{attachment: a, receiver: receiver, lines: map[string]*Line{}}, nil
}

// Join adds a subscriber for each filter, and blocks until the primary counts them or ctx ends.
// After an error none has been added.
func (t *Tap) Join(ctx context.Context, filters []string) (lines []*Line, err error) {
	a := t.attachment
	a.mu.Lock()
	defer a.mu.Unlock()
	if err = t.failure(); err != nil || len(filters) == 0 {
		return nil, err
	}
	var seq uint64
	for _, filter := range filters {
		l := t.lines[filter]
		if l == nil {
			if err = a.checkRoomFor(wire.Interest{Filter: filter}); err != nil {
				break
			}
			l = &Line{tap: t, filter: filter}
			l.id, t.lines[filter] = a.reporter.add(l), l
		}
		l.subscribers++
		lines, seq = append(lines, l), a.reporter.touch(l.id)
	}
	if err == nil {
		if a.reportSoon(); !a.await(ctx, seq) {
			err = a.notReached(ctx)
		}
	}
	if at := slices.IndexFunc(lines, func(l *Line) bool { return l.err != nil }); at >= 0 {
		err = lines[at].err
	}
	if err != nil {
		t.leave(lines)
		return nil, err
	}
	return lines, nil
}

// CatchUp blocks until the receiver has all that was broadcast for some filters before the call, or ctx ends.
// A receipt can overtake its message, so without this a subscriber that joins a line may get a message from before,
// and one that leaves may miss one that it was counted for.
func (t *Tap) CatchUp(ctx context.Context, filters []string) {
	a := t.attachment
	a.mu.Lock()
	defer a.mu.Unlock()
	var seq uint64
	for _, filter := range filters {
		if l := t.lines[filter]; l != nil && ctx.Err() == nil {
			seq = a.reporter.touch(l.id)
		}
	}
	a.reportSoon()
	a.await(ctx, seq)
}

// Leave takes a subscriber off each line, and blocks until the primary no longer counts them or ctx ends.
func (t *Tap) Leave(ctx context.Context, lines []*Line) {
	a := t.attachment
	a.mu.Lock()
	defer a.mu.Unlock()
	if seq := t.leave(lines); ctx.Err() == nil {
		a.await(ctx, seq)
	}
}

func (t *Tap) leave(lines []*Line) (seq uint64) {
	for _, l := range lines {
		if l.err != nil || l.subscribers == 0 {
			continue
		}
		seq = t.attachment.reporter.touch(l.id)
		if l.subscribers--; l.subscribers == 0 {
			l.leftAt = seq
			delete(t.lines, l.filter)
		}
	}
	t.attachment.reportSoon()
	return seq
}

// Err is why the tap has ended, or nil.
func (t *Tap) Err() error {
	t.attachment.mu.Lock()
	defer t.attachment.mu.Unlock()
	return t.failure()
}

func (t *Tap) failure() error {
	if t.closed {
		return ErrClosed
	}
	return t.attachment.err
}

// Close takes every subscriber off. It does not block, and the receiver is not called after it.
func (t *Tap) Close() error {
	a := t.attachment
	a.mu.Lock()
	defer a.mu.Unlock()
	if !t.closed {
		t.closed = true
		for _, l := range t.lines {
			l.subscribers = 1
			t.leave([]*Line{l})
		}
		a.leave()
	}
	return nil
}

// heard reports whether what comes for the line is for the receiver: a later line of its filter gets the same.
func (l *Line) heard() bool {
	present := l.tap.lines[l.filter]
	return !l.tap.closed && (present == nil || present == l)
}

func (l *Line) lose(reason error) {
	if l.heard() {
		l.tap.receiver.Lost(l.filter, reason)
	}
}

func (l *Line) report(into *wire.Report, fresh bool) {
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

func (l *Line) confirmed(seq uint64) {
	if l.subscribers == 0 && seq >= l.leftAt {
		l.tap.attachment.reporter.remove(l.id)
	}
}

func (l *Line) fail(reason error) {
	if l.err = reason; l.subscribers > 0 {
		l.lose(reason)
		delete(l.tap.lines, l.filter)
	}
}

func (l *Line) beginClosing() awaitClose { return closedAlready }

func (a *attachment) loseLines(reason string) {
	lost := errors.New(reason)
	for _, g := range a.reporter.groups {
		if l, ok := g.(*Line); ok {
			l.lose(lost)
		}
	}
}

// feedTaps gives each tap its share of a frame. indexOf finds the first of a range among the events.
func (a *attachment) feedTaps(d *wire.Deliver, events []Event, indexOf func(wire.Range) int) {
	var taps []*Tap
	for _, target := range d.Targets {
		l, ok := a.reporter.groups[target.Group].(*Line)
		if !ok || !l.heard() {
			continue
		}
		indexes := make([]int, 0, target.Offsets.Len())
		for _, r := range target.Offsets {
			for at, n := indexOf(r), r.Len(); n > 0; at, n = at+1, n-1 {
				if gap := events[at].Gap; gap != nil {
					l.lose(errors.New(gap.Reason))
				} else {
					indexes = append(indexes, at)
				}
			}
		}
		if l.tap.matches == nil {
			taps = append(taps, l.tap)
		}
		l.tap.matches = append(l.tap.matches, Match{l.filter, indexes})
	}
	for _, t := range taps {
		t.receiver.Receive(events, t.matches)
		t.matches = nil
	}
}
