package client

import (
	"context"
	"sort"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/wire"
)

// lagCheckBytes is how much a feed grows between looks for subscribers that are too far behind.
const lagCheckBytes = 256 << 10

// feed is the broadcast for a client's subscribers that want the same: one list of batches, which each follows
// at its own pace. A delivery costs no lock, channel or allocation, and a batch one wake-up.
// What every subscriber has passed is garbage.
type feed struct {
	attachment *attachment
	interest   wire.Interest
	id         wire.GroupID
	live       atomic.Bool
	// losses counts the gaps that stand for a loss, and not for the return of the path.
	losses atomic.Int64

	// The attachment's mutex guards these.
	subscribers map[*Subscriber]struct{}
	// charged has those of them that have an account.
	charged   map[*Subscriber]struct{}
	end       *place
	checkedAt int64
	// liveSeq is the report that introduces the feed to the present channel.
	liveSeq uint64

	// mu guards the rest, and orders a subscriber's last look with the wake-up.
	mu           sync.Mutex
	grown        sync.Cond
	err          error
	othersAsleep bool
}

// place is a point in a feed. It holds no message, so a subscriber that is up to date keeps none alive.
type place struct {
	next atomic.Pointer[entry]
	// bytes and losses are the feed's totals up to here.
	bytes, losses int64
	// skipped marks the place of a subscriber that fell behind. Its next entry is its gap.
	skipped bool
}

// entry is one subscriber-visible step: runs of events out of one frame, or a gap.
type entry struct {
	run      []Event
	moreRuns [][]Event
	after    *place
	// memory is held by the account of each subscriber that has one and has yet to finish the entry.
	memory *budget.Block
}

func (a *attachment) feedFor(interest wire.Interest) *feed {
	f := a.feeds[interest]
	if f == nil {
		f = &feed{attachment: a, interest: interest, end: new(place), subscribers: map[*Subscriber]struct{}{}, charged: map[*Subscriber]struct{}{}}
		f.grown.L, f.id = &f.mu, a.reporter.add(f)
		if a.feeds == nil {
			a.feeds = map[wire.Interest]*feed{}
		}
		a.feeds[interest] = f
	}
	return f
}

// broadcast decodes each message of a frame once, whatever the number of feeds that get it.
func (a *attachment) broadcast(d *wire.Deliver) {
	events := make([]Event, d.Carried.Len())
	sent, i, inflated := time.Unix(0, d.Time), 0, 0
	for _, encoded := range d.Parcel.Messages(d.Carried) {
		inflated += events[i].receive(encoded, sent, a.client)
		i++
	}
	// starts has, for each range that is carried, the index of its first event.
	starts := make([]int, len(d.Carried))
	for i := 1; i < len(starts); i++ {
		starts[i] = starts[i-1] + d.Carried[i-1].Len()
	}
	indexOf := func(r wire.Range) int {
		in := sort.Search(len(starts), func(i int) bool { return d.Carried[i].End > r.First })
		return starts[in] + int(r.First-d.Carried[in].First)
	}
	runOf := func(r wire.Range) []Event { return events[indexOf(r):][:r.Len()] }
	a.feedTaps(d, events, indexOf)
	// Any one event keeps the whole frame alive.
	size := int64(d.Parcel.Size(d.Carried) + inflated + len(events)*int(unsafe.Sizeof(Event{})))
	var memory *budget.Block
	if a.client.memory.budget != nil {
		memory = budget.NewBlock(int(size))
	}
	for _, target := range d.Targets {
		if f, ok := a.reporter.groups[target.Group].(*feed); ok {
			step := &entry{run: runOf(target.Offsets[0]), memory: memory}
			for _, r := range target.Offsets[1:] {
				step.moreRuns = append(step.moreRuns, runOf(r))
			}
			f.append(step, size)
		}
	}
}

func (f *feed) append(step *entry, size int64) {
	step.after = &place{bytes: f.end.bytes + size, losses: f.losses.Load()}
	if f.end.bytes-f.checkedAt >= lagCheckBytes {
		f.skipLaggards()
	}
	var behind []*Subscriber
	for s := range f.charged {
		if step.memory != nil && s.account.Behind(step.memory) {
			behind = append(behind, s)
		}
		s.account.Hold(step.memory)
	}
	f.end.next.Store(step)
	f.end = step.after
	for _, s := range behind {
		f.skip(s)
	}
	f.wakeFirst()
}

// wakeFirst leaves it to one subscriber to wake the others. By then the link's reader has appended all the frames
// that came together, and they cost one wake-up between them.
func (f *feed) wakeFirst() {
	f.mu.Lock()
	f.othersAsleep = true
	f.grown.Signal()
	f.mu.Unlock()
}

func (f *feed) skipLaggards() {
	f.checkedAt = f.end.bytes
	for s := range f.subscribers {
		if at := s.at.Load(); f.end.bytes-at.bytes > s.bufferBytes {
			f.skip(s)
		}
	}
}

// skip gives a subscriber a gap in place of all that waits for it.
func (f *feed) skip(s *Subscriber) {
	skipped := &place{bytes: f.end.bytes, skipped: true}
	skipped.next.Store(&entry{run: []Event{{Gap: &Gap{Reason: "the subscriber was too slow", Live: f.live.Load()}}}, after: f.end})
	s.moveTo(skipped)
}

// moveTo takes a subscriber past all that waits for it, and gives that memory back.
func (s *Subscriber) moveTo(to *place) {
	from := s.at.Swap(to)
	if s.account == nil || from == nil {
		return
	}
	for passed := from.next.Load(); passed != nil; passed = passed.after.next.Load() {
		s.account.Drop(passed.memory)
	}
}

func (f *feed) announce(gap Gap, loss bool) {
	if loss {
		f.losses.Add(1)
	}
	f.append(&entry{run: []Event{{Gap: &gap}}}, int64(len(gap.Reason))+256)
}

func (f *feed) wake() {
	f.mu.Lock()
	f.grown.Broadcast()
	f.mu.Unlock()
}

func (f *feed) await(ctx context.Context, s *Subscriber, at *place) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if at.next.Load() != nil || s.closed.Load() || ctx.Err() != nil {
		return nil
	}
	if f.err == nil {
		f.grown.Wait()
		if f.othersAsleep {
			f.othersAsleep = false
			f.grown.Broadcast()
		}
		return nil
	}
	return f.err
}

func (f *feed) failure() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.err
}

// add returns the number of the report that counts the subscriber.
func (f *feed) add(s *Subscriber) (seq uint64) {
	f.subscribers[s] = struct{}{}
	if s.account != nil {
		f.charged[s] = struct{}{}
	}
	f.start(s)
	return f.attachment.reporter.touch(f.id)
}

func (f *feed) start(s *Subscriber) {
	s.moveTo(f.end)
	s.lossesSeen.Store(f.end.losses)
}

func (f *feed) remove(s *Subscriber) {
	a := f.attachment
	delete(f.subscribers, s)
	delete(f.charged, s)
	s.moveTo(new(place))
	f.wake()
	if f.failure() != nil {
		return
	}
	a.reporter.touch(f.id)
	if len(f.subscribers) > 0 {
		a.reportSoon()
		return
	}
	delete(a.feeds, f.interest)
	a.abandon(f.id)
}

func (f *feed) pathLost(reason string) {
	if f.live.Swap(false) {
		f.announce(Gap{Reason: reason}, true)
	}
}

func (f *feed) report(into *wire.Report, fresh bool) {
	if fresh {
		f.liveSeq = into.Seq
		into.Added = append(into.Added, wire.NewGroup{Group: f.id, Interest: f.interest})
	}
	if len(f.subscribers) == 0 {
		into.Removed = append(into.Removed, f.id)
	} else {
		into.Demands = append(into.Demands, wire.Demand{Group: f.id, Consumers: len(f.subscribers)})
	}
}

// confirmed announces a path that is live. A subscriber whose Listen has not returned starts after that.
func (f *feed) confirmed(seq uint64) {
	if seq >= f.liveSeq && !f.live.Swap(true) {
		f.announce(Gap{Reason: "the path to the primary is live again", Live: true}, false)
	}
}

func (f *feed) fail(reason error) {
	f.live.Store(false)
	delete(f.attachment.feeds, f.interest)
	f.mu.Lock()
	f.err = reason
	f.mu.Unlock()
	f.wake()
}

func (f *feed) beginClosing() awaitClose {
	for s := range f.subscribers {
		s.close()
	}
	return closedAlready
}
