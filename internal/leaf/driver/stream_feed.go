package driver

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// notLive is the liveFrom of a feed that is cut off, or is catching up after that.
const notLive = math.MaxInt64

// streamFeeds is what the stream feeds of one attachment share. E is the type in which their subscribers get events.
type streamFeeds[E any] struct {
	attachment *attachment
	fill       func(*E, *Event)
	// shared has, for each kind of subscriber, the feed that others of its kind join when they reach the head.
	shared map[subscriberKind]*streamFeed[E]
	// span is the frame that is being handled, and decoded has its events. Those of different snapshots have different cursors.
	span    *wire.Span
	decoded map[uint64]*decodedSpan[E]
}

// subscriberKind is what subscribers must agree in to share a feed.
type subscriberKind struct {
	topic, filter string
	bufferBytes   int64
}

type decodedSpan[E any] struct {
	frameEvents[E]
	bytes  int
	memory *budget.Block
	// batch is nil until a PushSubscriber has needed it.
	batch *Batch
}

// streamFeed is a leaf.Reader with the list of what it has received, which is followed as a broadcast's feed is.
//
// Each subscriber starts with a feed of its own, and joins the shared one when it has reached the head. There the fastest
// subscriber gives the credit. One that falls too far behind is parked, and goes on later with a feed of its own again.
type streamFeed[E any] struct {
	owner *streamFeeds[E]
	kind  subscriberKind
	waker

	// liveFrom is the items that a subscriber must have finished to be live, or notLive. A coherent feed goes by its lease instead.
	liveFrom atomic.Int64
	lease    atomic.Pointer[time.Time]
	// lapses counts the times that the feed has stopped being live.
	lapses atomic.Int64
	// creditAt is the cost from which a subscriber that finishes an entry tells the core.
	creditAt atomic.Int64
	// mayShare says that the feed has reached the head, and that its subscriber has not looked for the shared feed since.
	mayShare atomic.Bool

	// The attachment's mutex guards the rest. admitted is closed when the core has a place, or has ended.
	core        *leaf.Reader
	admitted    chan struct{}
	subscribers map[*streamSubscriber[E]]struct{}
	charged     map[*streamSubscriber[E]]struct{}
	end         *streamPlace[E]
	checkedAt   int64
}

// streamPlace is a point between two entries of a stream feed.
type streamPlace[E any] struct {
	next atomic.Pointer[streamEntry[E]]
	// mark is apart, so that a subscriber can remember it without keeping the list alive. The attachment's mutex guards its Cursor.
	mark *leaf.Mark
	// bytes is the memory that all the entries up to here have kept alive.
	bytes int64
	// parked marks the end of what a subscriber has, after it has been taken off its feed.
	parked bool
}

// streamEntry is a feed's share of one span, or else one gap.
type streamEntry[E any] struct {
	span    *decodedSpan[E]
	offsets wire.Ranges
	gap     []E
	after   *streamPlace[E]
}

func (e *streamEntry[E]) memory() *budget.Block {
	if e.span == nil {
		return nil
	}
	return e.span.memory
}

func streamFeedsOf[E any](a *attachment, fill func(*E, *Event)) *streamFeeds[E] {
	if a.streamFeeds == nil {
		a.streamFeeds = &streamFeeds[E]{attachment: a, fill: fill, shared: map[subscriberKind]*streamFeed[E]{}, decoded: map[uint64]*decodedSpan[E]{}}
	}
	return a.streamFeeds.(*streamFeeds[E])
}

// open makes a feed with no subscriber yet.
func (all *streamFeeds[E]) open(kind subscriberKind, options leaf.ReaderOptions) (f *streamFeed[E], err error) {
	f = &streamFeed[E]{owner: all, kind: kind, admitted: make(chan struct{}), end: &streamPlace[E]{mark: &leaf.Mark{Cursor: options.From}},
		subscribers: map[*streamSubscriber[E]]struct{}{}, charged: map[*streamSubscriber[E]]struct{}{}}
	f.open()
	f.liveFrom.Store(notLive)
	f.core, err = all.attachment.core.NewReader(options, f)
	return f, err
}

// endSpan lets go of the frame that has been handled.
func (all *streamFeeds[E]) endSpan() {
	all.span = nil
	clear(all.decoded)
}

// decode returns a span's events for the readers that stand at a cursor. It decodes them once for all whose cursors are alike.
func (all *streamFeeds[E]) decode(span *wire.Span, before leaf.Cursor) *decodedSpan[E] {
	if span != all.span {
		all.endSpan()
		all.span = span
	}
	if d := all.decoded[before.Since]; d != nil {
		return d
	}
	a := all.attachment
	base := &cursorBase{Cursor: leaf.Cursor{Origin: before.Origin, Place: wire.Place{Since: before.Since}}}
	isState := a.core.Queue().Domain.Mode == model.State
	if isState {
		base.scope = a.scope
	}
	d := &decodedSpan[E]{frameEvents: decodeEvents(span.Parcel, span.Carried, all.fill, func(event *Event, offset uint64, encoded []byte) {
		*event = Event{Time: time.Unix(0, span.DateOf(offset)), Offset: offset, Cursor: EventCursor{base}}
		switch err := event.decode(encoded, Origin{a.name, offset, event.Time}, a.conn); {
		case err != nil && isState:
			// A gap would promise every entry again. The entry has no value that can be read, so it has none.
			event.Delete = true
		case err != nil:
			event.Message, event.Gap = Message{}, &Gap{Reason: err.Error(), Live: true}
		}
	})}
	d.bytes = d.size(span.Parcel)
	if a.conn.config.Budget != nil {
		d.memory = budget.NewBlock(d.bytes)
	}
	all.decoded[before.Since] = d
	return d
}

// The next methods make a feed its core's leaf.ReaderHandler.

func (f *streamFeed[E]) Admitted(mark leaf.Mark) {
	f.end.mark.Cursor = mark.Cursor
	f.signalAdmitted()
}

func (f *streamFeed[E]) signalAdmitted() {
	if f.admitted != nil {
		close(f.admitted)
		f.admitted = nil
	}
}

func (f *streamFeed[E]) Messages(span *wire.Span, offsets wire.Ranges, before leaf.Cursor, after leaf.Mark) {
	// Whoever has read all the entries has also passed what the filter has left out since the last, which may be days of messages.
	f.end.mark.Cursor = before
	decoded := f.owner.decode(span, before)
	f.append(&streamEntry[E]{span: decoded, offsets: offsets}, after, decoded.bytes)
}

func (f *streamFeed[E]) Gap(reason string, after leaf.Mark) {
	f.CutOff()
	gap := &streamEntry[E]{gap: make([]E, 1)}
	f.owner.fill(&gap.gap[0], &Event{Gap: &Gap{Reason: reason, Live: true}})
	f.append(gap, after, len(reason)+256)
}

func (f *streamFeed[E]) Following() {
	f.liveFrom.CompareAndSwap(notLive, f.end.mark.Items)
	f.mayShare.Store(true)
	f.wakeAll()
}

func (f *streamFeed[E]) CutOff() {
	f.liveFrom.Store(notLive)
	f.lapses.Add(1)
	f.wakeAll()
}

func (f *streamFeed[E]) Leased(until time.Time) {
	had := f.hasLease()
	f.lease.Store(&until)
	if !had || until.IsZero() {
		f.lapses.Add(1)
		f.wakeAll()
	}
}

func (f *streamFeed[E]) Instant() time.Time { return time.Now() }

// hasLease asks two clocks. The monotonic one cannot be set back, and the wall clock goes on while the host is suspended.
func (f *streamFeed[E]) hasLease() bool {
	until := f.lease.Load()
	if until == nil {
		return false
	}
	now := time.Now()
	return now.Before(*until) && now.Round(0).Before(until.Round(0))
}

func (f *streamFeed[E]) Ended(reason error) {
	f.liveFrom.Store(notLive)
	f.signalAdmitted()
	f.unshare()
	// The connection's Close must pass these subscribers by, or it would hide the reason from those that have yet to read it.
	for s := range f.subscribers {
		delete(f.owner.attachment.closers, s)
	}
	f.fail(reason)
}

func (f *streamFeed[E]) unshare() {
	if f.owner.shared[f.kind] == f {
		delete(f.owner.shared, f.kind)
	}
}

func (f *streamFeed[E]) append(added *streamEntry[E], after leaf.Mark, size int) {
	added.after = &streamPlace[E]{mark: &after, bytes: f.end.bytes + int64(size)}
	var slow []*streamSubscriber[E]
	if f.end.bytes-f.checkedAt >= lagCheckBytes {
		f.checkedAt = f.end.bytes
		for s := range f.subscribers {
			if f.end.bytes-s.at.Load().bytes > f.kind.bufferBytes {
				slow = append(slow, s)
			}
		}
	}
	for s := range f.charged {
		if added.memory() != nil && s.options.Account.Behind(added.memory()) {
			slow = append(slow, s)
		}
		s.options.Account.Hold(added.memory())
	}
	f.end.next.Store(added)
	f.end = added.after
	f.wakeFirst()
	// The core is in the middle of a frame, and may not be changed until that has been handled.
	for _, s := range slow {
		f.owner.attachment.afterFrame = append(f.owner.attachment.afterFrame, s.park)
	}
}

func (f *streamFeed[E]) add(s *streamSubscriber[E]) {
	f.subscribers[s] = struct{}{}
	if s.options.Account != nil {
		f.charged[s] = struct{}{}
	}
	s.feed.Store(f)
	s.at.Store(f.end)
	s.finished.Store(f.end.mark)
	if len(f.subscribers) > 1 {
		f.core.SetSubscribers(len(f.subscribers))
	}
}

func (f *streamFeed[E]) remove(s *streamSubscriber[E]) {
	if _, member := f.subscribers[s]; !member {
		return
	}
	delete(f.subscribers, s)
	delete(f.charged, s)
	if len(f.subscribers) > 0 {
		f.core.SetSubscribers(len(f.subscribers))
	} else {
		f.unshare()
		f.core.Close()
	}
}
