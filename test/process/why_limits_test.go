//go:build unix

package process

import (
	"cmp"
	"fmt"
	"time"

	"github.com/ramify-mq/ramify/client"
)

// shortAge is above the second between two looks for what has expired, so that what ends at it never lives twice as long.
const shortAge = 1500 * time.Millisecond

var holdingModes = []client.Mode{client.Priority, client.Fanout, client.State}

// limitStalls are those in which a limit on size refuses puts, or one on age drops messages.
var limitStalls = []stall{
	{cause: client.CauseFull, name: "messages", quick: true, modes: holdingModes, provoke: overfill("--max-messages 10"), cures: raise("--max-messages")},
	{cause: client.CauseFull, name: "messages, lowered", modes: holdingModes, provoke: overfill("--max-messages 1"), cures: raise("--max-messages")},
	{cause: client.CauseFull, name: "bytes, lowered", modes: holdingModes, provoke: overfill("--max-bytes 30"), cures: raise("--max-bytes")},
	{cause: client.CauseFull, name: "every limit at once", provoke: overfill("--max-messages 1 --max-bytes 30 --max-domain-bytes 30"),
		cures: raise("--max-messages --max-bytes --max-domain-bytes")},
	{cause: client.CauseFull, name: "the domain's bytes, by this queue", modes: holdingModes, cures: raise("--max-domain-bytes"), provoke: func(s *stalled) {
		s.store(10, "")
		s.apply(fmt.Sprint("--max-domain-bytes ", s.state().BacklogBytes+1))
		s.awaitRefusal("--max-domain-bytes")
	}},
	{cause: client.CauseFull, name: "the domain's bytes, by other queues", cures: raise("--max-domain-bytes"), provoke: func(s *stalled) {
		for _, neighbour := range []string{"/a", "/b", "/c"} {
			s.put(s.proxy, numbered(0, 1000), "--", s.domain+neighbour)
		}
		s.store(1, "")
		s.apply("--max-domain-bytes 1KiB")
		s.awaitRefusal("--max-domain-bytes")
	}},

	{cause: client.CauseExpired, name: "ttl", settings: "--dead-ttl none --ttl " + shortAge.String(), provoke: storeThree,
		cures: outlive(storeThree, "domain apply --ttl")},
	{cause: client.CauseExpired, name: "ttl without an app", modes: onlyFanout, noApp: true, settings: "--ttl " + shortAge.String(), provoke: storeThree,
		cures: outlive(storeThree, "domain apply --ttl")},
	{cause: client.CauseExpired, name: "max-lag", settings: "--ttl 1h", provoke: limitLag, cures: outlive(storeThree, "app add --max-lag")},
	{cause: client.CauseExpired, name: "max-lag and ttl", settings: "--ttl " + shortAge.String(), provoke: limitLag,
		cures: outlive(storeThree, "app add --max-lag", "domain apply --ttl")},
	// A time of death is rounded up to a second, so this age must be longer by that.
	{cause: client.CauseExpired, name: "dead-ttl", settings: "--dead-ttl " + (shortAge + time.Second).String(), provoke: rejectThree,
		cures: cures(func(s *stalled) { s.outlives(2*(shortAge+time.Second), rejectThree, "domain apply --dead-ttl") })},
}

// overfill stores ten messages, and then sets limits.
func overfill(limits string) func(*stalled) {
	return func(s *stalled) {
		s.store(10, "")
		s.apply(limits)
		s.awaitRefusal("is full")
	}
}

// awaitRefusal puts until a put is refused, since a domain's limit and a full disk take a moment to be noticed.
func (s *stalled) awaitRefusal(complaint string) {
	s.t.Helper()
	var put *command
	s.await("a put is refused", func() bool {
		put = s.startPut(1, "")
		<-put.exited
		return put.exitErr != nil
	})
	put.fails(complaint)
}

func raise(flags string) []func(*stalled) {
	return cures(func(s *stalled) {
		s.follow("domain apply " + flags)
		s.awaitCauseGone()
		s.store(1, "")
	})
}

// limitLag gives a fan-out queue's app a filter too, which the remedy must leave alone.
func limitLag(s *stalled) {
	options := client.AppOptions{MaxLag: new(shortAge)}
	if s.app != "" {
		s.must(s.Admin().RemoveApp(s.ctx, s.queue, s.app))
		options.Filter = "n >= 0"
	}
	_, err := s.Admin().AddApp(s.ctx, s.queue, cmp.Or(s.app, "default"), options)
	s.must(err)
	storeThree(s)
}

func rejectThree(s *stalled) {
	storeThree(s)
	s.failFirst(3, "exit 65")
}

func outlive(add func(*stalled), shapes ...string) []func(*stalled) {
	return cures(func(s *stalled) { s.outlives(2*shortAge, add, shapes...) })
}

func (s *stalled) expired() uint64 {
	state := s.state()
	if len(state.Apps) == 0 {
		return state.Expired
	}
	return state.Apps[0].Expired
}

// outlives follows the remedy, adds three more messages, and checks that none of them expires before an age.
func (s *stalled) outlives(age time.Duration, add func(*stalled), shapes ...string) {
	s.t.Helper()
	s.await("the first messages have all expired", func() bool { return s.expired() == 3 })
	for _, shape := range shapes {
		s.follow(shape)
	}
	began := time.Now()
	add(s)
	s.await("a later message has expired", func() bool { return s.expired() > 3 })
	if lived := time.Since(began); lived < age {
		s.t.Errorf("a later message lived for only %v, want %v", lived, age)
	}
}
