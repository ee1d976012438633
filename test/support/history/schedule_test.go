package history

import (
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

const second = time.Second

var reject = Failure{Verdict: wire.Reject}

// entry plays one entry of a partition at level 5, in which no operation is left unfinished.
func (b books) entry(now time.Duration, changes func()) { b.entryAt(model.Level5, now, changes) }

func (b books) entryAt(level model.Level, now time.Duration, changes func()) {
	b.Reached(int64(now), level, 0)
	changes()
	for _, a := range b.accounts {
		b.closeBirths(a)
	}
}

// schedule settles the two first messages, and at the time 0 stores others of their key, from offset 2 on.
func (b books) schedule(delays ...time.Duration) {
	b.ack(0)
	b.ack(1)
	b.entry(0, func() {
		for _, delay := range delays {
			b.store(Traits{Key: "k", Schedule: wire.Schedule{Delay: delay}}, 0)
		}
	})
}

func (b books) comeDue(now time.Duration, offsets ...uint64) {
	b.entry(now, func() {
		b.CalledDue(wire.RangesOf(offsets...))
		b.CameDue("", wire.RangesOf(offsets...))
	})
}

func (b books) retry(app string, offset uint64) {
	b.entry(0, func() { b.Retried(app, wire.RangesOf(offset)) })
}

func (b books) expire(offset uint64, now time.Duration) {
	b.Expired("a", wire.RangesOf(offset), int64(now))
}

// kill makes offset 0 a dead letter, and the group one that reads those.
func (b books) kill(level model.Level, now time.Duration) {
	b.app.Fails(0, 0, reject)
	b.entryAt(level, now, func() { b.Failed("a", wire.RangesOf(0), reject, int64(now)) })
	b.group.Interest.Dead = true
}

// has audits an app whose messages are all untried.
func (b books) has(generation uint64, unsettled, scheduled wire.Ranges) {
	untried := func(uint64) (uint32, int64) { return 0, 0 }
	b.Audit([]Holdings{{Era: Era{"a", generation}, Unsettled: unsettled, Scheduled: scheduled, Attempts: untried}})
}

func TestScheduledMessages(t *testing.T) {
	plain, shortLived := model.Domain{}, model.Domain{TTL: second}
	two := wire.RangesOf(2)
	dated := func(b books) {
		b.schedule()
		b.store(Traits{Schedule: wire.Schedule{NotBefore: int64(9 * second)}}, 0)
	}
	judgeCases(t, []ledgerCase{
		{"one goes out when due", "", plain, func(b books) { b.schedule(5); b.comeDue(5, 2); b.send(2, wire.Stamp{}, 5) }},
		{"one is called due early", Early, plain, func(b books) { b.schedule(5); b.comeDue(4, 2) }},
		{"one goes out before that is logged", Early, plain, func(b books) { b.schedule(5); b.send(2, wire.Stamp{}, 5) }},
		{"one is held as unsettled", Unaccounted, plain, func(b books) { b.schedule(5); b.has(0, two, nil) }},
		{"one vanishes", Lost, plain, func(b books) { b.schedule(5); b.has(0, nil, nil) }},
		{"the wait costs an attempt", Attempts, plain, func(b books) { b.schedule(5); b.comeDue(5, 2); b.send(2, wire.Stamp{Failures: 1}, 5) }},
		{"one is stored below level 5", Early, plain, func(b books) { b.store(Traits{Schedule: wire.Schedule{Delay: 1}}, 0) }},
		{"a date has not come", Early, plain, func(b books) { dated(b); b.comeDue(8*second, 2) }},
		{"a date comes by a correction", "", plain, func(b books) { dated(b); b.DateCorrected(-9 * second); b.CalledDue(two) }},
		{"a delay ends by a correction", Early, plain, func(b books) { b.schedule(5); b.DateCorrected(-9 * second); b.CalledDue(two) }},
		{"a seek leaves it scheduled", "", plain, func(b books) { b.schedule(5); b.Sought(first, 1, 0, 0); b.has(1, nil, two) }},
		{"a seek makes it due", Unaccounted, plain, func(b books) { b.schedule(5); b.Sought(first, 1, 0, 0); b.has(1, two, nil) }},
		{"a seek passes over it", Lost, plain, func(b books) { b.schedule(5); b.Sought(first, 1, 3, 0); b.has(1, nil, nil) }},
		{"one is left before its time", "", plain, func(b books) { b.schedule(5); b.entry(4, b.check) }},
		{"one is left past its time", Stuck, plain, func(b books) { b.schedule(5); b.entry(5, b.check) }},
		{"one expires while it waits", Lost, shortLived, func(b books) { b.schedule(5 * second); b.expire(2, 3*second) }},
		{"the TTL runs from storing", Lost, shortLived, func(b books) { b.schedule(5 * second); b.comeDue(5*second, 2); b.expire(2, 6*second) }},
		{"the TTL runs from the entry", Returned, shortLived, func(b books) {
			b.schedule(5 * second)
			b.comeDue(7*second, 2)
			b.send(2, wire.Stamp{}, 7*second)
		}},
	})
}

func TestKeyOrderOfScheduledMessages(t *testing.T) {
	// Each story is told with the message that must go first, and with another.
	for _, c := range []struct {
		name         string
		right, wrong uint64
		play         func(books)
	}{
		{"behind those stored before", 3, 2, func(b books) { b.schedule(5, 0); b.comeDue(5, 2) }},
		{"before those stored after", 2, 3, func(b books) { b.schedule(5); b.comeDue(5, 2); b.store(Traits{Key: "k"}, 5) }},
		{"by operation", 3, 2, func(b books) { b.schedule(4, 5); b.comeDue(5, 3); b.comeDue(5, 2) }},
		{"then by time", 3, 2, func(b books) { b.schedule(5, 4); b.comeDue(5, 2, 3) }},
		{"then by offset", 2, 3, func(b books) { b.schedule(5, 5); b.comeDue(5, 2, 3) }},
	} {
		sending := func(offset uint64) func(books) {
			return func(b books) { c.play(b); b.send(offset, wire.Stamp{}, 5) }
		}
		judgeCases(t, []ledgerCase{
			{c.name, "", model.Domain{Ordered: true}, sending(c.right)},
			{"not " + c.name, KeyOrder, model.Domain{Ordered: true}, sending(c.wrong)},
		})
	}
	judgeCases(t, []ledgerCase{
		{"no key is blocked", "", model.Domain{Ordered: true}, func(b books) { b.schedule(5, 0); b.send(3, wire.Stamp{}, 0) }},
	})
}

func TestChangesToSingleMessages(t *testing.T) {
	plain := model.Domain{}
	addApp := func(b books) { b.Registered(Era{App: "b"}, nil, 0, 0) }
	judgeCases(t, []ledgerCase{
		{"a purge takes one", "", plain, func(b books) { b.Purged("a", wire.RangesOf(1)); b.holds(0, 0, 0) }},
		{"a purge takes a neighbour", Lost, plain, func(b books) { b.Purged("a", wire.RangesOf(1)); b.holds(0, 0) }},
		{"a purge spares a scheduled one", Unaccounted, plain, func(b books) { b.schedule(5); b.Purged("", wire.RangesOf(2)); b.has(0, nil, wire.RangesOf(2)) }},
		{"a redrive takes a neighbour", Returned, plain, func(b books) {
			b.kill(model.Level5, 0)
			b.Redriven("", wire.RangesOf(1))
			b.group.Interest.Dead = false
			b.send(0, wire.Stamp{}, 0)
		}},
		{"a retry ends a schedule", "", plain, func(b books) { b.schedule(5); b.retry("a", 2); b.send(2, wire.Stamp{}, 0) }},
		{"a retry takes a neighbour", Early, plain, func(b books) { b.schedule(5, 5); b.retry("a", 2); b.send(3, wire.Stamp{}, 0) }},
		{"a retry is for another app", Early, plain, func(b books) { b.schedule(5); addApp(b); b.retry("b", 2); b.send(2, wire.Stamp{}, 0) }},
		{"a retry ends a delay", "", plain, func(b books) { b.release(0); b.retry("", 0); b.send(0, wire.Stamp{Failures: 1}, 0) }},
		{"a retry leaves a delay", Unaccounted, plain, func(b books) { b.release(0); b.retry("", 0); b.holds(0, 1, 0, 1) }},
	})
}

func TestAgesOfDeadLetters(t *testing.T) {
	domain := model.Domain{TTL: 2 * second, DeadTTL: 5 * second, HasDeadTTL: true}
	letter := wire.Stamp{Reason: "rejected"}
	die := func(b books) { b.kill(model.Level5, second) }
	redrive := func(b books) { die(b); b.entry(4*second, func() { b.Redriven("", wire.RangesOf(0)) }) }
	seek := func(b books) { die(b); b.entry(4*second, func() { b.Sought(first, 1, 0, int64(4*second)) }) }
	judgeCases(t, []ledgerCase{
		{"one expires in time", "", domain, func(b books) { die(b); b.expire(0, 6*second+1) }},
		{"one expires early", Lost, domain, func(b books) { die(b); b.expire(0, 6*second) }},
		{"one goes out in the second that it is granted", "", domain, func(b books) { die(b); b.send(0, letter, 7*second) }},
		{"one goes out late", Returned, domain, func(b books) { die(b); b.send(0, letter, 7*second+1) }},
		{"a max-lag ends one", "", domain, func(b books) { die(b); b.LagLimited("a", second); b.expire(0, 3*second) }},
		{"one that is kept for ever takes the TTL", Lost, model.Domain{TTL: second, HasDeadTTL: true}, func(b books) { die(b); b.expire(0, time.Hour) }},
		{"one of level 4 counts from storing", "", domain, func(b books) { b.kill(model.Level4, second); b.expire(0, 5*second+1) }},
		{"one of level 4 counts from its death", Returned, domain, func(b books) { b.kill(model.Level4, second); b.send(0, letter, 5*second+1) }},
		{"a redrive starts the age again", "", domain, func(b books) { redrive(b); b.expire(0, 6*second+1) }},
		{"a redrive keeps the age", Lost, domain, func(b books) { redrive(b); b.expire(0, 6*second) }},
		{"a seek keeps the age", Lost, domain, func(b books) { seek(b); b.expire(0, 6*second) }},
	})
}
