package client

import (
	"context"
	"errors"
	"slices"

	"github.com/ramify-mq/ramify/internal/doorway"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// tap is a doorway.Tap.
type tap struct {
	attachment *attachment
	receiver   doorway.Receiver[Event]

	// The attachment's mutex guards the rest.
	lines map[string]*line
	// matches is those of the frame that is being read.
	matches []doorway.Match
	closed  bool
}

func init() {
	doorway.Provide((*Client).openTap, (*Client).openPoller, (*Producer).resume)
	doorway.ProvidePutTogether((*Producer).putTogether)
	doorway.ProvideHandOn((*Delivery).handOn)
}

func (c *Client) openTap(ctx context.Context, queue string, receiver doorway.Receiver[Event]) (doorway.Tap, error) {
	a, err := c.attach(ctx, queue, toGet)
	if err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.queue.Domain.Mode != model.Broadcast {
		a.leave()
		return nil, newFailure(a.name+" stores its messages: only a broadcast queue can be tapped", ErrRefused, ErrWrongMode)
	}
	return &tap{attachment: a, receiver: receiver, lines: map[string]*line{}}, nil
}

func (t *tap) Join(ctx context.Context, filters []string) (ids []doorway.Line, err error) {
	a := t.attachment
	a.mu.Lock()
	defer a.mu.Unlock()
	err = t.failure()
	if err != nil || len(filters) == 0 {
		return nil, err
	}
	var lines []*line
	var seq uint64
	for _, filter := range filters {
		l := t.lines[filter]
		if l == nil {
			if err = a.checkRoomFor(wire.Interest{Filter: filter}); err != nil {
				break
			}
			l = &line{tap: t, filter: filter}
			l.id, t.lines[filter] = a.reporter.add(l), l
		}
		l.subscribers++
		lines, ids, seq = append(lines, l), append(ids, doorway.Line(l.id)), a.reporter.touch(l.id)
	}
	if err == nil {
		a.reportSoon()
		if !a.await(ctx, seq) {
			err = a.notReached(ctx)
		}
	}
	if at := slices.IndexFunc(lines, func(l *line) bool { return l.err != nil }); at >= 0 {
		err = lines[at].err
	}
	if err != nil {
		t.leave(lines)
		return nil, err
	}
	return ids, nil
}

func (t *tap) CatchUp(ctx context.Context, filters []string) {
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

func (t *tap) Leave(ctx context.Context, ids []doorway.Line) {
	a := t.attachment
	a.mu.Lock()
	defer a.mu.Unlock()
	var lines []*line
	for _, id := range ids {
		if l, ok := a.reporter.groups[wire.GroupID(id)].(*line); ok {
			lines = append(lines, l)
		}
	}
	if seq := t.leave(lines); ctx.Err() == nil {
		a.await(ctx, seq)
	}
}

func (t *tap) leave(lines []*line) (seq uint64) {
	for _, l := range lines {
		if l.err != nil || l.subscribers == 0 {
			continue
		}
		seq = t.attachment.reporter.touch(l.id)
		l.subscribers--
		if l.subscribers == 0 {
			l.leftAt = seq
			delete(t.lines, l.filter)
		}
	}
	t.attachment.reportSoon()
	return seq
}

func (t *tap) Err() error {
	t.attachment.mu.Lock()
	defer t.attachment.mu.Unlock()
	return t.failure()
}

func (t *tap) failure() error {
	if t.closed {
		return ErrClosed
	}
	return t.attachment.err
}

func (t *tap) Close() error {
	a := t.attachment
	a.mu.Lock()
	defer a.mu.Unlock()
	if !t.closed {
		t.closed = true
		for _, l := range t.lines {
			l.subscribers = 1
			t.leave([]*line{l})
		}
		a.leave()
	}
	return nil
}

// feedTaps gives each tap its share of a frame. indexOf finds the first of a range among the events.
func (a *attachment) feedTaps(d *wire.Deliver, events []Event, indexOf func(wire.Range) int) {
	var taps []*tap
	for _, target := range d.Targets {
		l, ok := a.reporter.groups[target.Group].(*line)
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
		l.tap.matches = append(l.tap.matches, doorway.Match{Filter: l.filter, Indexes: indexes})
	}
	for _, t := range taps {
		t.receiver.Receive(events, t.matches)
		t.matches = nil
	}
}
