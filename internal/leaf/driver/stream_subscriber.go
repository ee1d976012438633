package driver

import (
	"cmp"
	"context"
	"iter"
	"sync/atomic"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	// maxWindowBytes bounds what a subscriber that is behind is sent ahead of its loop.
	maxWindowBytes = 4 << 20
	// In a long run of messages, the subscriber's cursor moves in steps of cursorStride that end at the run's last.
	// An atomic store for each message would cost half as much again as all the rest of its delivery.
	cursorStride = 32
)

// streamSubscriber follows a stream or a state queue.
type streamSubscriber[E any] struct {
	options ListenOptions
	feed    atomic.Pointer[streamFeed[E]]
	closed  atomic.Bool
	// endedByToken is the attachment's count when the subscriber began. A parked one has no reader by which a new token could end it.
	endedByToken int
	// rescoped says that it has resumed from a cursor of another scope, and has yet to finish the gap that follows from that.
	rescoped atomic.Bool

	// at is the place up to which the subscriber has taken entries, and finished the mark up to which it has yielded them whole.
	at       atomic.Pointer[streamPlace[E]]
	finished atomic.Pointer[leaf.Mark]
	// yielded is one past the offset of the last message that was yielded after that mark, or 0.
	yielded atomic.Uint64
	// parked is set from when the subscriber is taken off its feed until it has another.
	parked atomic.Bool
	// reading is the memory of the entry being read. The account holds it, and that of the entries which follow at.
	reading atomic.Pointer[budget.Block]

	// The rest belongs to Messages. entry is being read. Of it, run[taken:] and then the messages in offsets are left. runAt is the offset of run[0].
	entry   *streamEntry[E]
	run     []E
	taken   int
	runAt   uint64
	offsets wire.Ranges
	// entryMark is the mark after the entry.
	entryMark *leaf.Mark
	// toldLive is what OnLive was last told, and lapses the feed's count then.
	toldLive bool
	lapses   int64
	// whole says that the subscriber has been live, which ends a snapshot.
	whole bool
}

// listenToStream waits until the subscriber has a place. It releases the attachment's mutex meanwhile.
func listenToStream[E any](ctx context.Context, a *attachment, options ListenOptions, start wire.Start, from leaf.Cursor, fill func(*E, *Event)) (*streamSubscriber[E], error) {
	s := &streamSubscriber[E]{options: options, endedByToken: a.endedByToken}
	// A stream's reader can go on from any place under any grants.
	s.options.Scope = ""
	if a.core.Queue().Domain.Mode == model.State {
		s.options.Scope = cmp.Or(options.Scope, a.scope)
		s.rescoped.Store(options.From.Cursor != nil && leaf.ScopeOf(*options.From.Cursor) != s.options.Scope)
	}
	f, err := s.openFeed(streamFeedsOf(a, fill), start, from)
	if err != nil {
		return nil, err
	}
	if admitted := a.awaitUnlocked(ctx, f.admitted); !admitted || f.core.Err() != nil && !s.parked.Load() {
		err := cmp.Or(f.core.Err(), a.notReached(ctx))
		s.leave()
		return nil, err
	}
	a.closers[s] = struct{}{}
	return s, nil
}

func (s *streamSubscriber[E]) openFeed(all *streamFeeds[E], start wire.Start, from leaf.Cursor) (*streamFeed[E], error) {
	if s.endedByToken != all.attachment.endedByToken {
		return nil, all.attachment.errOtherTopics()
	}
	o := &s.options
	kind := subscriberKind{o.Topic, o.Filter, int64(o.BufferBytes)}
	f, err := all.open(kind, leaf.ReaderOptions{Topic: o.Topic, Filter: o.Filter, Start: start, From: from, Rescoped: s.rescoped.Load(),
		Coherent: o.Coherent, Window: s.window()})
	if err == nil {
		f.creditAt.Store(s.window() / 4)
		f.add(s)
	}
	return f, err
}

func (s *streamSubscriber[E]) window() int64 {
	return int64(min(s.options.BufferBytes/2, maxWindowBytes) + 1)
}

func (s *streamSubscriber[E]) attachment() *attachment { return s.feed.Load().owner.attachment }

func (s *streamSubscriber[E]) Messages(ctx context.Context) iter.Seq2[*E, error] {
	return func(yield func(*E, error) bool) {
		defer context.AfterFunc(ctx, func() { s.feed.Load().wakeAll() })()
		for {
			run := s.run
			for i := s.taken; i < len(run); i++ {
				// The loop's body may panic, and a later loop must still get the rest.
				s.taken = i + 1
				if len(run) <= cursorStride || (len(run)-i)%cursorStride == 1 {
					s.yielded.Store(s.runAt + uint64(s.taken))
				}
				if !yield(&run[i], nil) {
					s.pause()
					return
				}
			}
			s.run, s.taken = nil, 0
			if len(s.offsets) > 0 {
				s.run, s.runAt, s.offsets = s.entry.span.run(s.offsets[0]), s.offsets[0].First, s.offsets[1:]
				continue
			}
			if more, err := s.step(ctx); !more {
				if err != nil {
					yield(nil, err)
				}
				return
			}
			if gap := s.entry.gap; gap != nil && !yield(&gap[0], nil) {
				s.finishEntry()
				return
			}
		}
	}
}

// pause brings the cursor up to date when a loop ends at a message.
func (s *streamSubscriber[E]) pause() {
	s.yielded.Store(s.runAt + uint64(s.taken))
	if s.taken == len(s.run) && len(s.offsets) == 0 {
		s.run, s.taken = nil, 0
		s.finishEntry()
	}
}

// finishEntry counts the entry that has been read as applied.
func (s *streamSubscriber[E]) finishEntry() {
	if s.entry == nil {
		return
	}
	mark, f := s.entryMark, s.feed.Load()
	s.entry = nil
	s.finished.Store(mark)
	s.yielded.Store(0)
	if s.rescoped.Load() {
		s.rescoped.Store(false)
	}
	s.dropReading()
	if s.options.Coherent || mark.Cost >= f.creditAt.Load() {
		a := f.owner.attachment
		a.mu.Lock()
		defer a.mu.Unlock()
		f.creditAt.Store(max(f.creditAt.Load(), mark.Cost+s.window()/4))
		f.core.Applied(*mark)
	}
}

func (s *streamSubscriber[E]) dropReading() {
	if s.options.Account != nil {
		s.options.Account.Drop(s.reading.Swap(nil))
	}
}

// step waits for the next entry.
func (s *streamSubscriber[E]) step(ctx context.Context) (more bool, err error) {
	s.finishEntry()
	for err == nil {
		s.tellLive()
		if s.closed.Load() || s.options.Snapshot && s.whole {
			return false, nil
		}
		if err := ctx.Err(); err != nil {
			return false, err
		}
		f, at := s.feed.Load(), s.at.Load()
		switch next := at.next.Load(); {
		case next != nil:
			if s.at.CompareAndSwap(at, next.after) {
				s.begin(next)
				return true, nil
			}
		case at.parked:
			err = s.unpark(at)
		case f.mayShare.Load() && !s.options.Coherent:
			s.share(f, at)
		default:
			err = f.await(func() bool {
				return at.next.Load() != nil || s.at.Load() != at || ctx.Err() != nil || s.liveHasChanged() || f.mayShare.Load() && !s.options.Coherent
			})
		}
	}
	s.tellLive()
	return false, err
}

func (s *streamSubscriber[E]) begin(entry *streamEntry[E]) {
	// The copy does not lead to the later entries, so a loop that stalls in this one keeps none of them alive.
	s.entry = &streamEntry[E]{span: entry.span, gap: entry.gap}
	s.offsets, s.entryMark = entry.offsets, entry.after.mark
	if s.options.Account != nil {
		s.reading.Store(entry.memory())
		// A Close that came during this step has missed it.
		if s.closed.Load() {
			s.dropReading()
		}
	}
}

func (s *streamSubscriber[E]) watchesLive() bool {
	return s.options.OnLive != nil || s.options.Snapshot
}

func (s *streamSubscriber[E]) liveHasChanged() bool {
	return s.watchesLive() && (s.isLive() != s.toldLive || s.lapses != s.feed.Load().lapses.Load())
}

// tellLive calls OnLive if Live has changed, and twice if it has been false since it was last true.
func (s *streamSubscriber[E]) tellLive() {
	if !s.watchesLive() {
		return
	}
	lapses := s.feed.Load().lapses.Load()
	if s.lapses != lapses {
		s.lapses = lapses
		s.tell(false)
	}
	s.tell(s.isLive())
}

func (s *streamSubscriber[E]) tell(live bool) {
	s.whole = s.whole || live
	if live != s.toldLive {
		s.toldLive = live
		if s.options.OnLive != nil {
			s.options.OnLive(live)
		}
	}
}

func (s *streamSubscriber[E]) Live() bool {
	if live := s.isLive(); live || s.options.Coherent {
		return live
	}
	// It may have been in the middle of a move to the shared feed.
	a := s.attachment()
	a.mu.Lock()
	defer a.mu.Unlock()
	return s.isLive()
}

func (s *streamSubscriber[E]) isLive() bool {
	f := s.feed.Load()
	switch {
	case s.closed.Load() || s.parked.Load():
		return false
	case s.options.Coherent:
		return f.hasLease()
	}
	return s.finished.Load().Items >= f.liveFrom.Load()
}

func (s *streamSubscriber[E]) Mode() model.Mode {
	a := s.attachment()
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.core.Queue().Domain.Mode
}

func (s *streamSubscriber[E]) Cursor() string {
	a := s.attachment()
	a.mu.Lock()
	defer a.mu.Unlock()
	// Whoever resumes from before the gap must be given it again.
	if s.rescoped.Load() {
		return leaf.TrimCursor(*s.options.From.Cursor)
	}
	return leaf.WithScope(s.cursor().String(), s.options.Scope)
}

func (s *streamSubscriber[E]) cursor() leaf.Cursor {
	f := s.feed.Load()
	for {
		finished, yielded := s.finished.Load(), s.yielded.Load()
		_, member := f.subscribers[s]
		switch {
		case s.finished.Load() != finished:
		case member && finished == f.end.mark:
			return f.core.Cursor()
		default:
			return finished.At(yielded)
		}
	}
}

func (s *streamSubscriber[E]) Close() error { return s.attachment().closeUser(s, 0) }

func (s *streamSubscriber[E]) beginClosing() awaitClose {
	if !s.closed.Load() {
		s.leave()
		s.attachment().remove(s)
	}
	return func(context.Context) error { return nil }
}

func (s *streamSubscriber[E]) leave() {
	f := s.feed.Load()
	if _, member := f.subscribers[s]; member && s.finished.Load() == f.end.mark {
		s.finished.Store(&leaf.Mark{Cursor: f.core.Cursor()})
	}
	s.closed.Store(true)
	s.cutList(false)
	s.dropReading()
	f.remove(s)
	f.wakeAll()
}
