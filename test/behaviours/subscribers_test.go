//go:build unix

package behaviours

import (
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/ramify-mq/ramify/client"
)

func aStreamResumesWithNoGapAndNoRepeat(s *scene) {
	queue := s.queue("stream")
	s.store(queue, message{Topic: "eu.de", Body: []byte("before the subscriber")})
	a := s.connect(s.language)
	subscriber := a.listen(queue, command{Topic: "eu.#"})
	stored, read, cursor := 0, 0, ""
	store := func(count int) {
		var messages []message
		for _, m := range numbered(stored, stored+count) {
			m.Topic = "eu.de"
			messages = append(messages, m, message{Topic: "us.ca"})
		}
		s.store(queue, messages...)
		stored += count
	}
	readUpTo := func(end int) {
		s.Helper()
		for ; read < end; read++ {
			e := subscriber.expect(strconv.Itoa(read), 0)
			s.same("the offset", e.Offset, uint64(1+2*read))
			cursor = e.Cursor
		}
	}

	s.throughFaults(queue, func(strike func(...func())) {
		// The fault finds the application in the middle of a batch, with another waiting.
		store(20)
		store(20)
		readUpTo(stored - 30)
		strike(func() { store(1) })
		store(20)
		readUpTo(stored)
	})

	store(20)
	readUpTo(stored - 10)
	a.kill()
	a = s.connect(s.language)
	subscriber = a.listen(queue, command{Topic: "eu.#", From: cursor})
	readUpTo(stored)

	// Only a place that is gone gives a gap.
	store(1)
	s.must(s.observer.Admin().Purge(s.ctx, queue, client.PurgeOptions{}))
	read = stored
	store(1)
	subscriber = a.listen(queue, command{Topic: "eu.#", From: cursor})
	s.same("whether a purged place gives a gap", subscriber.next().Gap, true)
	readUpTo(stored)
}

func aBroadcastMissesNothingWithoutAGap(s *scene) {
	queue := s.queue("broadcast")
	a := s.connect(s.language)
	subscriber := a.listen(queue, command{})
	sent := a.send(command{Op: "put", Queue: queue, Messages: numbered(0, 1)}).succeed()
	s.same("the receipt", sent.Outcomes, []outcome{{Subscribers: 1}})
	subscriber.expect("0", 0)

	// A broadcast whose outcome is unknown may never have gone out, so nobody is told of missing it.
	confirmed := []bool{true}
	send := func() (subscribers int) {
		receipt, err := s.producer(queue).Put(s.ctx, text(strconv.Itoa(len(confirmed))).forClient())
		if !errors.Is(err, client.ErrOutcomeUnknown) {
			s.must(err)
		}
		confirmed = append(confirmed, err == nil)
		return receipt.Subscribers
	}
	lastHeard, gaps, afterGap := 0, 0, false
	hearUpToAGap := func() {
		for lastHeard < len(confirmed)-1 {
			e := subscriber.next()
			if e.Gap {
				gaps++
				afterGap = true
				return
			}
			n, _ := strconv.Atoi(string(e.Body))
			if n <= lastHeard || !afterGap && slices.Contains(confirmed[lastHeard+1:n], true) {
				s.Fatalf("message %d follows %d (after a gap: %t)", n, lastHeard, afterGap)
			}
			lastHeard, afterGap = n, false
		}
	}
	s.throughFaults(queue, func(strike func(...func())) {
		gapsBefore := gaps
		strike(func() { send() })
		s.await("a gap has come, and then a new message", func() bool {
			if send() > 0 {
				hearUpToAGap()
			}
			return gaps > gapsBefore && lastHeard == len(confirmed)-1
		})
	})
}

// entries returns the bodies of a table by topic and key, and whether it was live.
func entries(table *call) (bodies map[string]string, live bool) {
	table.actor.Helper()
	said := table.do(command{Op: "entries"})
	bodies = map[string]string{}
	for _, m := range said.Messages {
		bodies[m.Topic+" "+m.Key] = string(m.Body)
	}
	return bodies, said.Live
}

func aTableEqualsItsQueue(s *scene) {
	queue := s.queue("state")
	want, changes := map[string]string{}, 0
	change := func() {
		changes++
		m := message{Topic: "eu." + strconv.Itoa(changes%2), Key: strconv.Itoa(changes % 7), Delete: changes%5 == 0}
		delete(want, m.Topic+" "+m.Key)
		if !m.Delete {
			m.Body = []byte(strconv.Itoa(changes))
			want[m.Topic+" "+m.Key] = string(m.Body)
		}
		s.store(queue, m, message{Topic: "us.ca", Key: m.Key})
	}
	for range 20 {
		change()
	}
	a := s.connect(s.language)
	plain := a.open(command{Op: "table", Queue: queue, Topic: "eu.#"})
	coherent := a.open(command{Op: "table", Queue: queue, Topic: "eu.#", Coherent: true})
	got, _ := entries(plain)
	s.same("a new table", got, want)
	compare := func() {
		s.Helper()
		change()
		s.must(s.producer(queue).WaitApplied(s.ctx))
		if got, live := entries(coherent); live {
			s.same("a coherent table that is live, after a writer's wait", got, want)
		}
		for _, table := range []*call{plain, coherent} {
			s.await("the table is live, and equals its queue", func() bool {
				got, live := entries(table)
				return live && maps.Equal(got, want)
			})
		}
	}
	compare()
	s.throughFaults(queue, func(strike func(...func())) {
		strike(change)
		compare()
	})

	a.open(command{Op: "put", Queue: queue, Messages: []message{{Topic: "eu.0", Key: "0", Delete: true}}})
	delete(want, "eu.0 0")
	compare()
	s.must(s.observer.Admin().Purge(s.ctx, queue, client.PurgeOptions{}))
	clear(want)
	compare()
}
