package driver

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// Follower reads all of a stream in batches, for a door that matches the messages to subscribers of its own.
// It starts at its first CatchUp. At most maxWindowBytes wait for its receiver, and the rest stays in the stream.
type Follower struct {
	attachment *attachment
	receiver   StreamReceiver

	// The attachment's mutex guards the rest. changed wakes the goroutine that calls the receiver, and all who catch up.
	changed sync.Cond
	reader  *leaf.Reader
	waiting []batchOrGap
	// received and passedOn count what has entered and left waiting.
	received, passedOn int64
	closed             bool
}

// StreamReceiver is called by a Follower's own goroutine, with no lock held.
type StreamReceiver interface {
	// ReceiveAll gives the next messages. One whose body cannot be read has its Gap set, and all else of the message.
	ReceiveAll(events []Event)
	// LostAll says that messages are missing here, or that no more will come.
	LostAll(reason error)
}

// batchOrGap is some messages of a span or, if the span is nil, a gap.
type batchOrGap struct {
	span    *wire.Span
	offsets wire.Ranges
	reason  string
	after   leaf.Mark
}

// Follower opens a stream, and makes it if it is new. It blocks until the queue's primary answers or ctx ends.
func (c *Conn) Follower(ctx context.Context, queue string, receiver StreamReceiver) (*Follower, error) {
	return attach(ctx, c, queue, "", toGet, func(a *attachment) (*Follower, error) {
		if a.core.Queue().Domain.Mode != model.Stream {
			return nil, leaf.NewError(a.name+" is not a stream", leaf.ErrRefused, leaf.ErrWrongMode)
		}
		return newFollower(a, receiver), nil
	})
}

func newFollower(a *attachment, receiver StreamReceiver) *Follower {
	f := &Follower{attachment: a, receiver: receiver}
	f.changed.L = &a.mu
	return f
}

// CatchUp blocks until the receiver has had all that was stored before the call, or ctx ends. It gets all that is stored later too.
func (f *Follower) CatchUp(ctx context.Context) error {
	a := f.attachment
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := f.start(); err != nil {
		return err
	}
	head, err := f.findHead(ctx)
	if err != nil {
		return err
	}
	err = f.await(ctx, func() bool {
		at := f.reader.Cursor()
		return f.reader.Following() || at.Origin == head.Origin && at.Next >= head.Next
	})
	if err != nil {
		return err
	}
	received := f.received
	return f.await(ctx, func() bool { return f.passedOn >= received })
}

func (f *Follower) start() (err error) {
	if err := f.failure(); err != nil || f.reader != nil {
		return err
	}
	options := leaf.ReaderOptions{Start: wire.StartNow, Window: maxWindowBytes}
	f.reader, err = f.attachment.core.NewReader(options, &followerHandler{startWatcher{follower: f}})
	if err == nil {
		go f.passOn()
	}
	return err
}

// findHead opens a reader only to learn where it starts, which the primary confirms. Callers that come together share one question.
func (f *Follower) findHead(ctx context.Context) (leaf.Cursor, error) {
	watcher := &startWatcher{follower: f}
	probe, err := f.attachment.core.NewReader(leaf.ReaderOptions{Start: wire.StartNow}, watcher)
	if err != nil {
		return leaf.Cursor{}, err
	}
	defer probe.Close()
	err = f.await(ctx, func() bool { return watcher.admitted || probe.Err() != nil })
	return watcher.start, cmp.Or(err, probe.Err())
}

// await returns nil once a condition holds, or else why it will not. It releases the mutex meanwhile.
func (f *Follower) await(ctx context.Context, holds func() bool) error {
	defer context.AfterFunc(ctx, f.lockAndWake)()
	for f.failure() == nil && !holds() {
		if ctx.Err() != nil {
			return f.attachment.notReached(ctx)
		}
		f.changed.Wait()
	}
	return f.failure()
}

func (f *Follower) lockAndWake() {
	f.attachment.mu.Lock()
	defer f.attachment.mu.Unlock()
	f.changed.Broadcast()
}

// passOn calls the receiver until the follower has ended. Matching may be slow, so it is kept out of the connection's reader.
func (f *Follower) passOn() {
	a := f.attachment
	var credited int64
	for {
		next, err := f.take()
		if err != nil {
			f.receiver.LostAll(err)
			return
		}
		if next.span == nil {
			f.receiver.LostAll(errors.New(next.reason))
		} else {
			f.receiver.ReceiveAll(f.decode(next))
		}
		a.mu.Lock()
		f.passedOn++
		if next.after.Cost-credited >= maxWindowBytes/4 {
			credited = next.after.Cost
			f.reader.Applied(next.after)
		}
		f.changed.Broadcast()
		a.mu.Unlock()
	}
}

// take waits for the next batch or gap. It returns an error once none is left and no more will come.
func (f *Follower) take() (batchOrGap, error) {
	f.attachment.mu.Lock()
	defer f.attachment.mu.Unlock()
	for len(f.waiting) == 0 {
		if err := f.failure(); err != nil {
			return batchOrGap{}, err
		}
		f.changed.Wait()
	}
	next := f.waiting[0]
	f.waiting[0] = batchOrGap{}
	f.waiting = f.waiting[1:]
	return next, nil
}

func (f *Follower) decode(batch batchOrGap) []Event {
	a := f.attachment
	return decodeEvents(batch.span.Parcel, batch.offsets, copyEvent, func(event *Event, offset uint64, encoded []byte) {
		*event = Event{Time: time.Unix(0, batch.span.DateOf(offset)), Offset: offset}
		if err := event.decode(encoded, Origin{a.name, offset, event.Time}, a.conn); err != nil {
			event.Gap = &Gap{Reason: err.Error(), Live: true}
		}
	}).events
}

func (f *Follower) add(next batchOrGap) {
	f.waiting = append(f.waiting, next)
	f.received++
	f.changed.Broadcast()
}

// Err is why the follower has ended, or nil.
func (f *Follower) Err() error {
	f.attachment.mu.Lock()
	defer f.attachment.mu.Unlock()
	return f.failure()
}

func (f *Follower) failure() error {
	switch {
	case f.closed:
		return leaf.ErrClosed
	case f.reader != nil:
		return f.reader.Err()
	}
	return f.attachment.core.Err()
}

// Close does not block. The receiver may still get one batch, and is then told of the end.
func (f *Follower) Close() {
	a := f.attachment
	a.mu.Lock()
	defer a.mu.Unlock()
	if f.closed {
		return
	}
	f.closed = true
	f.waiting = nil
	if f.reader != nil {
		f.reader.Close()
	}
	f.changed.Broadcast()
	a.leave()
}

// startWatcher is a leaf.ReaderHandler that keeps only the place at which its reader starts.
type startWatcher struct {
	follower *Follower
	admitted bool
	start    leaf.Cursor
}

func (w *startWatcher) Admitted(mark leaf.Mark) {
	w.admitted, w.start = true, mark.Cursor
	w.follower.changed.Broadcast()
}

func (w *startWatcher) Following()                                               { w.follower.changed.Broadcast() }
func (w *startWatcher) Ended(error)                                              { w.follower.changed.Broadcast() }
func (w *startWatcher) Messages(*wire.Span, wire.Ranges, leaf.Cursor, leaf.Mark) {}
func (w *startWatcher) Gap(string, leaf.Mark)                                    {}
func (w *startWatcher) CutOff()                                                  {}
func (w *startWatcher) Leased(time.Time)                                         {}
func (w *startWatcher) Instant() time.Time                                       { return time.Now() }

// followerHandler is the leaf.ReaderHandler of a follower's lasting reader.
type followerHandler struct{ startWatcher }

func (h *followerHandler) Messages(span *wire.Span, offsets wire.Ranges, _ leaf.Cursor, after leaf.Mark) {
	h.follower.add(batchOrGap{span: span, offsets: offsets, after: after})
}

func (h *followerHandler) Gap(reason string, after leaf.Mark) {
	h.follower.add(batchOrGap{reason: reason, after: after})
}
