package stream

import (
	"slices"
	"time"

	"github.com/tidwall/btree"

	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/routing"
	"github.com/ramify-mq/ramify/routing/filter"
)

const (
	// maxScanReaders bounds the readers that share one scan, so that its last step fits a turn.
	maxScanReaders = 4096
	// loadRetry is the pause after a load that could not be read, as when this node's disk has yet to write an entry.
	loadRetry = 5 * time.Millisecond
)

// catchUp serves the readers that are behind. It goes round their places, and gives each one page in each round.
// All the readers that stand anywhere in a page share one scan of it, and move on together from then on.
type catchUp struct {
	// ready and missing have the readers of those stages, by place. readyFrom and missingFrom are where each round goes on.
	ready, missing         *btree.BTreeG[*reader]
	readyFrom, missingFrom uint64
	// loads and scans are under way. Together they are at most wire.MaxPulls, which bounds the pages outside the cache.
	loads []load
	scans []*scan
	// reach is the number of offsets that the last load covered, and so the best guess for the next.
	reach uint64
}

// load is a request to the source.
type load struct {
	wire.Range
	// retryAt is the zero time unless the last answer was of no use.
	retryAt time.Time
}

// scan is a page that is being filtered for some readers.
type scan struct {
	page    *wire.Span
	deletes wire.Ranges
	readers []*reader
	index   filter.Index[*class]
	matching
}

func newReaderTree() *btree.BTreeG[*reader] {
	return btree.NewBTreeGOptions((*reader).before, btree.Options{NoLocks: true})
}

func (b *catchUp) init() {
	b.ready, b.missing = newReaderTree(), newReaderTree()
	b.reach = wire.MaxBatchMessages
}

// nextIn returns the first reader of a tree that stands at an offset or after it, or else the very first, or nil.
func nextIn(tree *btree.BTreeG[*reader], offset uint64) *reader {
	next, _ := tree.Min()
	tree.Ascend(&reader{place: wire.Place{Next: offset}}, func(r *reader) bool {
		next = r
		return false
	})
	return next
}

// standingIn adds to a list the readers of a tree whose place is in a range, until the list is long enough for a scan.
func standingIn(tree *btree.BTreeG[*reader], r wire.Range, found []*reader) []*reader {
	tree.Ascend(&reader{place: wire.Place{Next: r.First}}, func(next *reader) bool {
		more := next.place.Next < r.End && len(found) < maxScanReaders
		if more {
			found = append(found, next)
		}
		return more
	})
	return found
}

// catchUp takes at least one step, and more while the budget lasts. It reports whether there is more to do at once.
func (h *Hop) catchUp() (unfinished bool) {
	h.resumeDrained()
	b := &h.behind
	for first := true; first || !h.slot.Budget().Spent(); first = false {
		switch {
		case b.missing.Len() > 0 && len(b.loads)+len(b.scans) < wire.MaxPulls && h.loadsDue().IsZero() && h.loadNext():
		case len(b.scans) > 0:
			if h.advanceScan(b.scans[0]) {
				b.scans = slices.Delete(b.scans, 0, 1)
			}
		case b.ready.Len() > 0:
			h.serveNext()
		default:
			return false
		}
	}
	return true
}

// serveNext begins a scan at the next place in the round, if the cache has it.
func (h *Hop) serveNext() {
	b := &h.behind
	r := nextIn(b.ready, b.readyFrom)
	at := r.place.Next
	b.readyFrom = at + 1
	h.slot.Budget().Spend(work.Microsecond)
	if h.setAside(r) {
		return
	}
	page := h.cache.page(h.now, at, h.slot.Budget())
	if page == nil {
		for _, r := range standingIn(b.ready, wire.Range{First: at, End: at + 1}, nil) {
			h.moveTo(r, missing)
		}
		return
	}
	b.readyFrom = page.Covers.End + 1
	h.countHits(h.beginScan(page))
}

func (h *Hop) countHits(readers int) {
	h.cache.hits += uint64(readers)
	h.traffic.CacheHits += uint64(readers)
}

// setAside deals with a reader that has no use for a page, and reports whether it was one: its link takes nothing now,
// or its place is no longer kept. So a slow link costs no scans and no loads, however many readers it has.
func (h *Hop) setAside(r *reader) bool {
	switch {
	case r.channel.child.BackedUp():
		h.schedule(r)
	case !h.cache.hasDiscarded(r.place):
		return false
	case r.class != nil:
		h.schedule(r)
	case h.cache.isState():
		// Only the child knows whether its readers need the deletes that are gone.
		return false
	default:
		h.answerPull(r, &wire.Span{Covers: wire.Range{First: r.place.Next, End: h.cache.floor}})
	}
	return true
}

// beginScan takes the readers that stand in a page, and counts them. A pull is answered at once, so that its page is as of the head.
func (h *Hop) beginScan(page *wire.Span) (readers int) {
	b := &h.behind
	s := &scan{page: page, deletes: h.cache.deletesAmong(page.Carried)}
	filed := map[*class]bool{}
	standing := standingIn(b.ready, page.Covers, standingIn(b.missing, page.Covers, nil))
	for _, r := range standing {
		switch {
		case h.setAside(r):
			continue
		case r.class == nil:
			h.answerPull(r, page)
			continue
		case !filed[r.class] && !r.class.filter.MatchesAll():
			filed[r.class] = true
			s.index.Add(r.class, r.class.filter)
		}
		h.moveTo(r, scanning)
		s.readers = append(s.readers, r)
	}
	h.slot.Budget().Spend(work.Items(3*len(standing) + 10*len(filed)))
	if len(s.readers) > 0 {
		b.scans = append(b.scans, s)
	}
	return len(standing)
}

func (h *Hop) answerPull(r *reader, page *wire.Span) {
	c := r.channel
	if !c.child.TakesBulk(page.Memory) {
		h.moveTo(r, withoutLink)
		return
	}
	if c.told < h.cache.head || c.hasNotice() {
		h.sendNotice(c)
	}
	frame := *page
	frame.Channel, frame.Kind, frame.Floor, frame.Targets = c.child.Channel(), wire.SpanPulled, h.cache.floor, nil
	frame.Covers = wire.Range{First: r.place.Next, End: min(page.Covers.End, r.pullEnd)}
	frame.Carried = within(page.Carried, frame.Covers)
	c.child.SendSpan(h.now, &frame, frame.Carried.Len())
	h.slot.Budget().Spend(work.Microsecond + work.Items(len(frame.Carried)))
	h.remove(r)
}

// advanceScan filters more of a page. When it has finished, it sends the page and reports that it is done.
func (h *Hop) advanceScan(s *scan) (done bool) {
	if !s.advance(s.page, &s.index, h.slot.Budget()) {
		return false
	}
	var channels addressed
	for _, r := range s.readers {
		if r.stage == gone {
			continue
		}
		offsets := from(s.of(r.class, s.page), r.place.Next)
		if len(s.deletes) > 0 && r.place.Since > r.place.Next {
			// A snapshot has never had an entry that was deleted before it began.
			offsets = offsets.Subtract(within(s.deletes, wire.Range{End: r.place.Since}))
		}
		channels.add(r, offsets)
	}
	for c, targets := range channels.take {
		sent := c.child.TakesBulk(s.page.Memory)
		if sent {
			h.send(c, s.page, wire.SpanCatchUp, targets)
		}
		for _, t := range targets {
			if sent {
				t.reader.place.Next = s.page.Covers.End
			}
			h.schedule(t.reader)
		}
	}
	return true
}

// loadNext asks the source for the next place in the round that no load is likely to bring. It reports whether it has done anything.
func (h *Hop) loadNext() bool {
	b := &h.behind
	for range len(b.loads) + 1 {
		r := nextIn(b.missing, b.missingFrom)
		at := r.place.Next
		b.missingFrom = at + 1
		near := slices.IndexFunc(b.loads, func(l load) bool { return l.First <= at && at < min(l.End, l.First+b.reach) })
		if near >= 0 {
			b.missingFrom = min(b.loads[near].End, b.loads[near].First+b.reach)
			continue
		}
		h.slot.Budget().Spend(work.Microsecond)
		if h.setAside(r) {
			return true
		}
		wanted := h.cache.holeAt(at)
		if wanted.First == wanted.End {
			h.schedule(r)
			return true
		}
		for _, l := range b.loads {
			if l.First > at {
				wanted.End = min(wanted.End, l.First)
			}
		}
		b.loads = append(b.loads, load{Range: wanted})
		h.startPause()
		h.source.Load(wanted, false)
		return true
	}
	return false
}

// takeLoaded adds a loaded span to the cache. Its scan begins at once, so that the cache cannot drop it before it has been used.
func (h *Hop) takeLoaded(first uint64, span *wire.Span, asOf uint64) {
	b := &h.behind
	at := slices.IndexFunc(b.loads, func(l load) bool { return l.First == first })
	if at < 0 {
		return
	}
	if span == nil || !h.cache.canTake(span, asOf) {
		b.loads[at].retryAt = h.now.Add(loadRetry)
		return
	}
	b.loads = slices.Delete(b.loads, at, at+1)
	b.reach = span.Covers.End - first
	if first < b.missingFrom && b.missingFrom <= span.Covers.End {
		// Its readers have had their page of this round.
		b.missingFrom = span.Covers.End + 1
	}
	h.cache.insert(h.now, span, h.slot.Budget())
	h.cache.misses++
	h.traffic.CacheMisses++
	if page := h.cache.page(h.now, first, h.slot.Budget()); page != nil {
		h.countHits(max(h.beginScan(page)-1, 0))
	}
	// Any pull that stands below a floor which has just risen would be loaded for ever.
	for _, r := range standingIn(b.missing, wire.Range{First: first, End: max(span.Covers.End, first+1)}, nil) {
		h.schedule(r)
	}
}

// retryLoads repeats the loads whose pause is over, if any reader still waits. It returns when the next pause ends, or the zero time.
func (h *Hop) retryLoads() (due time.Time) {
	if h.behind.missing.Len() == 0 {
		h.behind.loads = slices.DeleteFunc(h.behind.loads, func(l load) bool { return !l.retryAt.IsZero() })
	}
	for i := range h.behind.loads {
		l := &h.behind.loads[i]
		if !l.retryAt.IsZero() && !h.now.Before(l.retryAt) {
			l.retryAt = time.Time{}
			h.source.Load(l.Range, true)
		}
		due = routing.Sooner(due, l.retryAt)
	}
	return due
}
