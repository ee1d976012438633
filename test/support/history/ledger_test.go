package history

import (
	"errors"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// books is a queue with the offsets 0 and 1, which share a key and were stored at the time 0, and one app that has had neither.
type books struct {
	*Ledger
	producer *Producer
	app      *App
	group    *Group
}

var (
	first   = Era{App: "a"}
	release = Failure{Verdict: wire.Release, Wait: time.Second}
)

func (b books) store(traits Traits, now time.Duration) {
	b.Stored(b.producer.Put(), uint64(len(b.messages)), traits, int64(now))
}

func (b books) send(offset uint64, stamp wire.Stamp, now time.Duration, others ...*Group) {
	b.Dispatched(Dispatch{Term: 1, Now: int64(now), Offset: offset, Stamp: stamp, To: b.group, Groups: others})
}

func (b books) ack(offset uint64) {
	b.app.Consumer("c", 0, nil).Acked(b.messages[offset].Message)
	b.Acked("a", wire.RangesOf(offset))
}

func (b books) release(failures uint32) {
	b.app.Fails(0, failures, release)
	b.Failed("a", wire.RangesOf(0), release, 0)
}

func (b books) holds(generation uint64, failures uint32, unsettled ...uint64) {
	b.Audit([]Holdings{{Era: Era{"a", generation}, Unsettled: wire.RangesOf(unsettled...),
		Attempts: func(offset uint64) (uint32, int64) {
			own := failures * uint32(1-offset)
			return own, int64(own) * int64(release.Wait)
		}}})
}

func TestLedgers(t *testing.T) {
	consumerID, rival := wire.ConsumerID{Opened: 1}, wire.ConsumerID{Opened: 2}
	judgeCases(t, []ledgerCase{
		{"a release, and then acks", "", model.Domain{Ordered: true}, func(b books) {
			b.send(0, wire.Stamp{}, 0)
			b.release(0)
			b.holds(0, 1, 0, 1)
			b.send(0, wire.Stamp{Failures: 1}, time.Second)
			b.ack(0)
			b.send(1, wire.Stamp{}, time.Second)
		}},
		{"a message vanishes", Lost, model.Domain{}, func(b books) { b.holds(0, 0, 1) }},
		{"nobody has acked", Lost, model.Domain{}, func(b books) { b.Acked("a", wire.RangesOf(0)) }},
		{"a match is skipped", Lost, model.Domain{}, func(b books) { b.Skipped("a", wire.RangesOf(0)) }},
		{"a young message expires", Lost, model.Domain{TTL: 2}, func(b books) { b.Expired("a", wire.RangesOf(0), 2) }},
		{"an old message goes out", Returned, model.Domain{TTL: 2}, func(b books) { b.send(0, wire.Stamp{}, 3) }},
		{"a purged message goes out", Returned, model.Domain{}, func(b books) { b.Purged("", wire.RangesOf(0)); b.send(0, wire.Stamp{}, 0) }},
		{"a deleted queue dispatches", Returned, model.Domain{}, func(b books) { b.Deleted(); b.send(0, wire.Stamp{}, 0) }},
		{"a queue with messages is idle", Lost, model.Domain{IdleDelete: 1}, func(b books) { b.Retired(0, 1) }},
		{"a verdict counts twice", Attempts, model.Domain{}, func(b books) { b.release(0); b.Failed("a", wire.RangesOf(0), release, 0) }},
		{"an attempt is forgotten", Attempts, model.Domain{}, func(b books) { b.release(0); b.send(0, wire.Stamp{}, time.Second) }},
		{"a delay is cut short", Attempts, model.Domain{}, func(b books) { b.release(0); b.send(0, wire.Stamp{Failures: 1}, 0) }},
		{"the last attempt is survived", Unaccounted, model.Domain{MaxAttempts: 1}, func(b books) { b.release(0); b.holds(0, 1, 0, 1) }},
		{"a key is overtaken", KeyOrder, model.Domain{Ordered: true}, func(b books) { b.send(1, wire.Stamp{}, 0) }},
		{"an urgent message is overtaken", Reordered, model.Domain{}, func(b books) { b.store(Traits{Urgent: true}, 0); b.send(0, wire.Stamp{}, 0) }},
		{"an epoch is shared", TwoActive, model.Domain{Exclusive: true}, func(b books) {
			for offset, consumerID := range []wire.ConsumerID{consumerID, rival} {
				b.group.Interest.ConsumerID = consumerID
				b.send(uint64(offset), wire.Stamp{Epoch: 1}, 0)
			}
		}},
		{"a turn starts before the last has ended", TwoActive, model.Domain{Exclusive: true}, func(b books) {
			b.group.Interest.ConsumerID = consumerID
			b.send(1, wire.Stamp{Epoch: 2}, 0, &Group{Interest: wire.Interest{App: "a", ConsumerID: rival}, Held: wire.RangesOf(0)})
		}},
		{"a seek finds history gone", "", model.Domain{Retain: 1}, func(b books) { b.ack(0); b.Sought(first, 1, 0, 2); b.holds(1, 0, 1) }},
		{"two seeks in a row find history gone", "", model.Domain{Retain: 1}, func(b books) {
			b.ack(0)
			b.Sought(first, 1, 0, 2)
			b.Sought(Era{first.App, 1}, 2, 0, 2)
			b.holds(2, 0, 1)
		}},
		{"a seek misses what is kept", Lost, model.Domain{Retain: 2}, func(b books) { b.ack(0); b.Sought(first, 1, 0, 2); b.holds(1, 0, 1) }},
		{"a seek finds what was purged", Unaccounted, model.Domain{Retain: 2}, func(b books) { b.Purged("", wire.RangesOf(0)); b.Sought(first, 1, 0, 0); b.holds(1, 0, 0, 1) }},
		{"a seek finds history that it began under", "", model.Domain{Retain: 2}, func(b books) {
			b.ack(0)
			b.holds(0, 0, 1)
			b.Configured(model.Domain{Version: 1})
			b.Sought(first, 1, 0, 0)
			b.holds(1, 0, 0, 1)
		}},
		{"a seek finds history that is no longer kept", Unaccounted, model.Domain{Retain: 2}, func(b books) {
			b.ack(0)
			b.Configured(model.Domain{Version: 1})
			b.holds(0, 0, 1)
			b.Sought(first, 1, 0, 0)
			b.holds(1, 0, 0, 1)
		}},
		{"an ack outlives a seek", Lost, model.Domain{}, func(b books) { b.Sought(first, 1, 0, 0); b.ack(0) }},
		{"an ID returns after its window", "", model.Domain{Dedup: 2}, func(b books) { b.store(Traits{ID: "x"}, 0); b.store(Traits{ID: "x"}, 2) }},
		{"an ID is stored twice", StoredTwice, model.Domain{Dedup: 2}, func(b books) { b.store(Traits{ID: "x"}, 0); b.store(Traits{ID: "x"}, 1) }},
		{"a new ID is called a duplicate", Lost, model.Domain{Dedup: 2}, func(b books) { b.producer.Duplicate(b.producer.Put(), "x", 0, 0) }},
		{"a limit is passed", OverLimit, model.Domain{MaxMessages: 2}, func(b books) { b.store(Traits{}, 0) }},
		{"a put is refused with room left", OverLimit, model.Domain{MaxMessages: 3}, func(b books) { b.Full() }},
	})
}

// ledgerCase is a story that must break just one rule or, if that is empty, none.
type ledgerCase struct {
	name   string
	rule   Rule
	domain model.Domain
	play   func(books)
}

func judgeCases(t *testing.T, cases []ledgerCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			h := new(History)
			q := h.Queue("priority/q")
			l := q.Ledger()
			l.Configured(c.domain)
			l.Registered(first, nil, 0, 0)
			b := books{l, q.Producer(), l.App(first, nil), &Group{Interest: wire.Interest{App: "a"}}}
			b.store(Traits{Key: "k"}, 0)
			b.store(Traits{Key: "k"}, 0)
			c.play(b)
			verdict, broken := errors.AsType[*Verdict](h.Err())
			if broken != (c.rule != "") || broken && (len(verdict.Counts) != 1 || verdict.Counts[c.rule] == 0) {
				t.Errorf("want %q, and the verdict is: %v", c.rule, h.Err())
			}
		})
	}
}
