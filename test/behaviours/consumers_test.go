//go:build unix

package behaviours

import (
	"strconv"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
)

func TestEachVerdictHasItsAttemptsDelayAndDeadLetter(t *testing.T) {
	const retryDelay, chosenDelay = 300 * time.Millisecond, 1500 * time.Millisecond
	inEachLanguage(t, func(s *scene) {
		queue := s.queueWith(client.DomainSettings{Name: "retried", Mode: client.Priority, MaxAttempts: new(3), RetryDelay: new(retryDelay)})
		a := s.connect(s.language)
		consumer := a.consume(queue, command{})
		release := func(d received, verdict command, delay time.Duration) received {
			released := time.Now()
			d.do(verdict)
			again := consumer.expect("hard", d.Attempt+1)
			// The broker's clock is coarser than ours.
			if waited := time.Since(released); waited < delay*9/10 {
				s.Fatalf("the message came again after %v, want %v", waited, delay)
			}
			return again
		}

		s.store(queue, text("easy"), text("wrong"), text("hard"))
		consumer.expect("easy", 1).ack()
		consumer.expect("wrong", 1).do(command{Op: "reject", Reason: "it is wrong"})
		consumer.expect("hard", 1).do(command{Op: "return"})
		d := consumer.expect("hard", 1)
		d = release(d, command{Op: "release"}, retryDelay)
		d = release(d, command{Op: "release", Delay: chosenDelay.Milliseconds()}, chosenDelay)
		d.do(command{Op: "release", Reason: "it is too hard"})
		s.await("two letters are dead", func() bool { return s.app(queue).Dead == 2 })
		s.awaitBacklog(queue, 0, 0)

		dead := a.consume(queue, command{Dead: true})
		wrong, hard := dead.expect("wrong", 1), dead.expect("hard", 3)
		s.same("the reasons", []string{wrong.Reason, hard.Reason}, []string{"it is wrong", "out of attempts (3): it is too hard"})
		wrong.ack()
		hard.ack()
		s.same("the dead letters that are left", s.app(queue).Dead, 0)
	})
}

func TestTheAckTimeoutSparesWhatIsPrefetchedOrExtended(t *testing.T) {
	const ackTimeout, jobs = 4 * time.Second, 12
	inEachLanguage(t, func(s *scene) {
		queue := s.queueWith(client.DomainSettings{Name: "timed", Mode: client.Priority, AckTimeout: new(ackTimeout)})
		consumer := s.connect(s.language).consume(queue, command{})

		// All are fetched at once, and the last is taken well after the timeout.
		s.store(queue, append([]message{text("long")}, numbered(0, jobs)...)...)
		long := consumer.expect("long", 1)
		for n := range jobs {
			d := consumer.expect(strconv.Itoa(n), 1)
			time.Sleep(ackTimeout / 8)
			long.do(command{Op: "extend"})
			d.ack()
		}
		long.ack()

		// An application that hangs pays for the message that it took, and for no other.
		s.store(queue, text("taken"), text("prefetched"))
		taken := consumer.expect("taken", 1)
		s.awaitBacklog(queue, 2, 0)
		taken.send(command{Op: "ack"}).end("not_held")
		attempts := map[string]int{}
		consumer.drain(queue, func(d received) { attempts[string(d.Body)] = d.Attempt })
		s.same("the attempts", attempts, map[string]int{"taken": 2, "prefetched": 1})
	})
}

func aLostServerCostsNoAttempt(s *scene) {
	queue := s.queue("priority")
	consumer := s.connect(s.language).consume(queue, command{Window: 5})
	s.throughFaults(queue, func(strike func(...func())) {
		// One message is taken, four are prefetched, and the others wait.
		s.store(queue, numbered(0, 10)...)
		taken := consumer.expect("0", 1)
		s.awaitBacklog(queue, 10, 5)
		strike()
		taken.tryAck()
		seen := map[string]bool{"0": true}
		consumer.drain(queue, func(d received) {
			s.same("the attempt of "+string(d.Body), d.Attempt, 1)
			seen[string(d.Body)] = true
		})
		s.same("the number of different messages", len(seen), 10)
	})
}

func TestAConsumerThatIsKilledOrFrozenCostsAnAttemptAndOneThatClosesNone(t *testing.T) {
	inEachLanguage(t, func(s *scene) {
		queue := s.queue("priority")
		standby := s.connect(golang).consume(queue, command{Priority: 1})
		a := s.connect(s.language)

		closing := a.consume(queue, command{Priority: 10})
		s.store(queue, text("closed"))
		closing.expect("closed", 1)
		closing.do(command{Op: "close"})
		standby.expect("closed", 1).ack()

		consumer := a.consume(queue, command{Priority: 10})
		s.store(queue, text("frozen"))
		held := consumer.expect("frozen", 1)
		a.freeze()
		standby.expect("frozen", 2).ack()
		a.wake()
		s.await("the woken consumer is back", func() bool { return s.app(queue).Consumers == 2 })
		held.send(command{Op: "ack"}).end("not_held")

		s.store(queue, text("killed"))
		consumer.expect("killed", 1)
		a.kill()
		standby.expect("killed", 2).ack()
	})
}

func TestTheHighestPriorityThatMatchesAndIsNotPausedGetsAll(t *testing.T) {
	inEachLanguage(t, func(s *scene) {
		queue := s.queue("priority")
		a := s.connect(s.language)
		low, high := a.consume(queue, command{Priority: 1}), a.consume(queue, command{Priority: 10})
		a.consume(queue, command{Priority: 20, Topic: "other.#"})
		a.consume(queue, command{Priority: 20, Filter: "n > 5"})

		s.store(queue, text("first"), text("prefetched"))
		taken := high.expect("first", 1)
		s.awaitBacklog(queue, 2, 2)
		high.do(command{Op: "pause"})
		low.expect("prefetched", 1).ack()
		taken.ack()

		high.do(command{Op: "resume"})
		s.store(queue, text("resumed"), text("prefetched"))
		high.expect("resumed", 1).ack()
		s.awaitBacklog(queue, 1, 1)
		high.do(command{Op: "priority", Priority: -1})
		low.expect("prefetched", 1).ack()

		low.do(command{Op: "pause"})
		high.do(command{Op: "pause"})
		a.open(command{Op: "put", Queue: queue, Messages: []message{text("plain"), {Body: []byte("urgent"), Urgent: true}}})
		high.do(command{Op: "resume"})
		high.expect("urgent", 1).ack()
		high.expect("plain", 1).ack()
	})
}

func TestALoneConsumerGetsTheStoredOrderAfterAPause(t *testing.T) {
	inEachLanguage(t, func(s *scene) {
		queue := s.queue("priority")
		consumer := s.connect(s.language).consume(queue, command{})
		// The first messages race with the answer to "resume".
		for range 10 {
			consumer.do(command{Op: "pause"})
			for _, m := range numbered(0, 10) {
				s.store(queue, m)
			}
			resumed := consumer.send(command{Op: "resume"})
			for _, m := range numbered(10, 20) {
				s.store(queue, m)
			}
			resumed.succeed()
			for _, m := range numbered(0, 20) {
				consumer.expect(string(m.Body), 1).ack()
			}
		}
	})
}

func TestTheEpochRisesWithEachNewActiveConsumer(t *testing.T) {
	inEachLanguage(t, func(s *scene) {
		queue := s.queueWith(client.DomainSettings{Name: "ledger", Mode: client.Priority, Exclusive: new(true)})
		a, b := s.connect(s.language), s.connect(s.language)
		earlier := a.consume(queue, command{})
		later := b.consume(queue, command{})
		var epoch uint64
		takeOver := func(active *receiver) {
			s.Helper()
			s.store(queue, numbered(0, 2)...)
			one, two := active.expect("0", 1), active.expect("1", 1)
			if one.Epoch <= epoch || two.Epoch != one.Epoch {
				s.Fatalf("after epoch %d, a new active consumer got %d and %d", epoch, one.Epoch, two.Epoch)
			}
			epoch = one.Epoch
			one.ack()
			two.ack()
		}
		takeOver(earlier)
		earlier.do(command{Op: "pause"})
		takeOver(later)
		earlier.do(command{Op: "priority", Priority: 1})
		earlier.do(command{Op: "resume"})
		takeOver(earlier)
		a.kill()
		s.await("the killed consumer has gone", func() bool { return s.app(queue).Consumers == 1 })
		takeOver(later)
	})
}

// blocking is a message for which the handler of "work" blocks.
func blocking(body string, d time.Duration) message {
	return message{Body: []byte(body), Props: map[string]string{"block": "int:" + strconv.FormatInt(d.Milliseconds(), 10)}}
}

func aWorkerWithAGoStandbyLosesNothing(s *scene) {
	queue := s.queue("priority")
	a := s.connect(s.language)
	worker := a.consume(queue, command{Priority: 10}).send(command{Op: "work"})
	standby := s.connect(golang, launch.Addrs(s.cluster.Nodes)...).consume(queue, command{Priority: 1}).send(command{Op: "work"})
	stored, handled := 0, map[string]bool{}
	store := func(count int) {
		s.store(queue, numbered(stored, stored+count)...)
		stored += count
	}
	awaitAll := func() {
		s.Helper()
		s.await("every message is handled", func() bool {
			for _, handler := range []*call{worker, standby} {
				for handler.answered() {
					handled[string((<-handler.answers).Message.Body)] = true
				}
			}
			return len(handled) == stored
		})
		s.awaitBacklog(queue, 0, 0)
	}

	store(50)
	s.awaitBacklog(queue, 0, 0)
	s.same("whether the standby got a message", standby.answered(), false)
	s.throughFaults(queue, func(strike func(...func())) {
		strike(func() { store(1) })
		store(50)
		awaitAll()
		s.await("the worker is back", func() bool { return s.app(queue).Consumers == 2 })
	})

	// The worker dies in a handler, with more messages prefetched.
	s.store(queue, blocking("fatal", 2*time.Second))
	stored++
	store(50)
	s.await("a handler has begun", func() bool { return worker.answered() || standby.answered() })
	a.kill()
	awaitAll()
	s.same("the dead letters", s.app(queue).Dead, 0)
}

// The handlers begin before any other test, so that their minute passes beside those.
func TestAHandlerThatBlocksForAMinuteKeepsItsMessage(t *testing.T) {
	s := startSite(t, 1)
	standbys := s.connect(golang)
	var checks []func()
	for _, l := range languages {
		queue := "priority/" + l.name
		worker := s.connect(l).consume(queue, command{Priority: 10}).send(command{Op: "work"})
		standby := standbys.consume(queue, command{Priority: 1})
		standby.ready()
		s.store(queue, blocking("slow", time.Minute), text("prefetched"))
		s.same("the first message", string(worker.succeed().Message.Body), "slow")
		checks = append(checks, func() {
			next := worker.succeed().Message
			s.same(l.name+": the next message and its attempt", []any{string(next.Body), next.Attempt}, []any{"prefetched", 1})
			s.same(l.name+": whether the standby got a message", standby.ready(), false)
			s.awaitBacklog(queue, 0, 0)
		})
	}
	t.Parallel()
	for _, check := range checks {
		check()
	}
}
