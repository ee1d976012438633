package driver

import (
	"sync/atomic"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/wire"
)

// lagCheckBytes is how much a feed grows between looks for subscribers that are too far behind.
const lagCheckBytes = 256 << 10

// feeds is an attachment's feeds, one for each interest. E is the type in which their subscribers get events.
type feeds[E any] struct {
	attachment *attachment
	fill       func(*E, *Event)
	byInterest map[wire.Interest]*feed[E]
}

// feed is the broadcast for those subscribers of a connection that want the same. It is one linked list of entries,
// which each subscriber follows at its own pace, and what all have passed is garbage.
// So a message costs a subscriber no lock, channel or allocation, and a frame costs it one wake-up.
type feed[E any] struct {
	owner    *feeds[E]
	interest wire.Interest
	live     atomic.Bool
	// losses counts the gaps that stand for a loss, and not for the return of the path.
	losses atomic.Int64
	waker

	// The attachment's mutex guards these.
	core        *leaf.Subscription
	subscribers map[*broadcastSubscriber[E]]struct{}
	// charged has those of the subscribers that have an account.
	charged map[*broadcastSubscriber[E]]struct{}
	end     *place[E]
	// checkedAt is the feed's bytes at the last look for subscribers that are too far behind.
	checkedAt int64
}

// place is a point between two entries of a feed. It holds no message, so a subscriber that is up to date keeps none alive.
type place[E any] struct {
	next atomic.Pointer[entry[E]]
	// bytes and losses are the feed's totals up to here.
	bytes, losses int64
	// skipped marks the place of a subscriber that fell behind. Its next entry is its gap.
	skipped bool
}

// entry is a feed's share of one frame, as runs of events, or else one gap.
type entry[E any] struct {
	run      []E
	moreRuns [][]E
	isGap    bool
	after    *place[E]
	// memory is held by the account of each subscriber that has one and has yet to finish the entry.
	memory *budget.Block
}

// feedFor returns an attachment's feed for an interest, and makes it if there is none.
func feedFor[E any](a *attachment, interest wire.Interest, fill func(*E, *Event)) *feed[E] {
	if a.feeds == nil {
		a.feeds = &feeds[E]{attachment: a, fill: fill, byInterest: map[wire.Interest]*feed[E]{}}
	}
	all := a.feeds.(*feeds[E])
	f := all.byInterest[interest]
	if f == nil {
		f = &feed[E]{owner: all, interest: interest, end: new(place[E]),
			subscribers: map[*broadcastSubscriber[E]]struct{}{}, charged: map[*broadcastSubscriber[E]]struct{}{}}
		f.open()
		f.core = a.core.Subscribe(interest, f)
		all.byInterest[interest] = f
	}
	return f
}

// broadcast appends a frame's messages to the feeds that they are for.
func (all *feeds[E]) broadcast(d *wire.Deliver) {
	if len(all.byInterest) == 0 {
		return
	}
	a := all.attachment
	frame := decodeFrame(d, a.conn, all.fill)
	size := frame.size(d.Parcel)
	var memory *budget.Block
	if a.conn.config.Budget != nil {
		memory = budget.NewBlock(size)
	}
	for _, target := range d.Targets {
		if f, ok := a.core.Subscriber(target.Group).(*feed[E]); ok {
			added := &entry[E]{run: frame.run(target.Offsets[0]), memory: memory}
			for _, r := range target.Offsets[1:] {
				added.moreRuns = append(added.moreRuns, frame.run(r))
			}
			f.append(added, size)
		}
	}
}

// Gap is part of leaf.Subscriber.
func (f *feed[E]) Gap(gap leaf.Gap) {
	f.live.Store(gap.Live)
	if gap.Loss {
		f.losses.Add(1)
	}
	f.append(f.gapEntry(gap.Reason), len(gap.Reason)+256)
}

// Ended is part of leaf.Subscriber.
func (f *feed[E]) Ended(reason error) {
	f.live.Store(false)
	delete(f.owner.byInterest, f.interest)
	// The connection's Close must pass these subscribers by, or it would hide the reason from those that have yet to read it.
	for s := range f.subscribers {
		delete(f.owner.attachment.closers, s)
	}
	f.fail(reason)
}

func (f *feed[E]) gapEntry(reason string) *entry[E] {
	gap := &entry[E]{run: make([]E, 1), isGap: true}
	f.owner.fill(&gap.run[0], &Event{Gap: &Gap{Reason: reason, Live: f.live.Load()}})
	return gap
}

func (f *feed[E]) append(added *entry[E], size int) {
	added.after = &place[E]{bytes: f.end.bytes + int64(size), losses: f.losses.Load()}
	if f.end.bytes-f.checkedAt >= lagCheckBytes {
		f.skipLaggards()
	}
	var behind []*broadcastSubscriber[E]
	for s := range f.charged {
		if added.memory != nil && s.account.Behind(added.memory) {
			behind = append(behind, s)
		}
		s.account.Hold(added.memory)
	}
	f.end.next.Store(added)
	f.end = added.after
	for _, s := range behind {
		f.skip(s)
	}
	f.wakeFirst()
}

func (f *feed[E]) skipLaggards() {
	f.checkedAt = f.end.bytes
	for s := range f.subscribers {
		if f.end.bytes-s.at.Load().bytes > s.bufferBytes {
			f.skip(s)
		}
	}
}

// skip gives a subscriber a gap in place of all that waits for it.
func (f *feed[E]) skip(s *broadcastSubscriber[E]) {
	gap := f.gapEntry("the subscriber was too slow")
	gap.after = f.end
	skipped := &place[E]{bytes: f.end.bytes, skipped: true}
	skipped.next.Store(gap)
	s.moveTo(skipped)
}

// add returns the number of the report that counts the subscriber.
func (f *feed[E]) add(s *broadcastSubscriber[E]) (seq uint64) {
	f.subscribers[s] = struct{}{}
	if s.account != nil {
		f.charged[s] = struct{}{}
	}
	f.start(s)
	return f.core.Join()
}

// start puts a subscriber at the end of the feed.
func (f *feed[E]) start(s *broadcastSubscriber[E]) {
	s.moveTo(f.end)
	s.lossesSeen.Store(f.end.losses)
}

func (f *feed[E]) remove(s *broadcastSubscriber[E]) {
	delete(f.subscribers, s)
	delete(f.charged, s)
	s.moveTo(new(place[E]))
	s.finishReading()
	f.wakeAll()
	switch {
	case f.core.Err() != nil:
	case len(f.subscribers) > 0:
		f.owner.attachment.core.Expect(f.core.Leave())
	default:
		delete(f.owner.byInterest, f.interest)
		f.core.Close()
	}
}
