package sim

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/test/support/history"
)

// consumer is the part of an application that takes an app's messages, works on each for a while, and then settles it or crashes.
type consumer struct {
	*client
	app     *app
	options leaf.ConsumerOptions
	// core is nil until the queue has been opened.
	core *leaf.Consumer
	// workers is how many messages it works on at once, and workTime how long each takes at most.
	workers  int
	workTime time.Duration

	// held has all that has arrived and is neither settled nor taken away, and working those of them that it has taken.
	held, working []*leaf.Holding
	acks          []pendingAck
	// ended is set by a close, and by a refusal. closeSeq is then the report that tells the primary.
	ended    bool
	closeSeq uint64
}

// pendingAck is an ack that is not known to be committed. The report seq carries it.
type pendingAck struct {
	holding *leaf.Holding
	message history.Message
	seq     uint64
}

func (c *client) addConsumer(a *app, wanted selection) *consumer {
	return c.newConsumer(a, wanted, leaf.ConsumerOptions{Priority: pick(c.world, 0, 0, 0, 1)}).start()
}

func (c *client) addLetterReader(a *app, wanted selection) *consumer {
	return c.newConsumer(a, wanted, leaf.ConsumerOptions{Dead: true}).start()
}

func (c *client) newConsumer(a *app, wanted selection, o leaf.ConsumerOptions) *consumer {
	o.App, o.AppFilter = a.name, a.selection.expression
	o.Topic, o.Filter = wanted.topic, wanted.expression
	o.Window, o.WindowBytes = pick(c.world, 1, 3, 10, 100), pick(c.world, 400, 1<<20, 1<<20)
	return &consumer{client: c, app: a, options: o, workers: pick(c.world, 4, o.Window, o.Window), workTime: pick(c.world, ms, 20*ms, 700*ms)}
}

func (s *consumer) start() *consumer {
	s.consumers = append(s.consumers, s)
	id := wire.ConsumerID{Opened: epoch.Add(s.now).UnixNano(), Random: s.Uint64()}
	s.onceOpened(func() {
		var err error
		s.core, err = s.attachment.NewConsumer(s.options, id, s)
		s.announce(err)
		if s.queue.restless && s.oneIn(2) {
			s.keepChanging()
		}
	})
	return s
}

// announce has a change reported. No change that the application makes is invalid.
func (s *consumer) announce(err error) {
	if err != nil {
		panic(err)
	}
	s.core.Announce()
}

// keepChanging changes the priority or the filter, or pauses, now and then until the faults are over.
func (s *consumer) keepChanging() {
	s.after(s.between(ms, 3000*ms), func() {
		if s.ended || s.calm {
			return
		}
		s.counts["changes of a consumer"]++
		switch s.IntN(3) {
		case 0:
			s.options.Priority = pick(s.world, 0, 1, 2)
			s.announce(s.core.SetOptions(s.options))
		case 1:
			s.choose(pick(s.world, selections...))
		default:
			s.setPaused(true)
			s.after(s.spell()/2, func() { s.setPaused(false) })
		}
		s.act()
		s.keepChanging()
	})
}

func (s *consumer) choose(wanted selection) {
	s.options.Topic, s.options.Filter = wanted.topic, wanted.expression
	s.announce(s.core.SetOptions(s.options))
}

func (s *consumer) setPaused(paused bool) {
	if !s.ended {
		s.announce(s.core.SetPaused(paused))
	}
}

// act follows each event of the client.
func (s *consumer) act() {
	if s.core == nil || s.ended {
		return
	}
	s.noteCommits()
	if err := s.core.Err(); err != nil {
		s.refused(err)
		return
	}
	// A filter could keep the one active consumer of an exclusive queue from draining it after the faults.
	if s.calm && s.attachment.Queue().Domain.Exclusive && !s.options.Dead && s.options.Topic+s.options.Filter != "" {
		s.choose(selection{})
	}
	s.work()
}

// refused handles a consumer whose app is not there. Its program starts another after a while, which may register the app again.
func (s *consumer) refused(reason error) {
	if !errors.Is(reason, leaf.ErrNotFound) || !s.options.Dead && !s.queue.ledger.EverRemoved(s.app.name) {
		s.history.Report(breach, "a consumer of app %s at %s is refused: %v", s.app.name, s.name, reason)
	}
	s.close()
	s.after(s.between(100*ms, 1500*ms), s.replace)
}

func (s *consumer) close() {
	if !s.ended && s.core != nil {
		s.ended = true
		s.closeSeq = s.core.Close()
	}
}

// finishClosing detaches a closed consumer when nothing is left to wait for, and reports whether it has.
func (s *consumer) finishClosing() bool {
	s.noteCommits()
	done := s.attachment.Confirmed() >= s.closeSeq || !s.live() && !s.core.Unconfirmed()
	if done {
		s.core.Detach()
	}
	return done
}

// replace closes the consumer, and starts one like it.
func (s *consumer) replace() {
	if at := slices.Index(s.consumers, s); at >= 0 {
		s.consumers = slices.Delete(s.consumers, at, at+1)
		s.close()
		if !s.finishClosing() {
			s.closing = append(s.closing, s)
		}
		s.succeedAt(s.client)
	}
}

func (s *consumer) succeedAt(heir *client) {
	wanted := selection{}
	if !s.calm {
		wanted = pick(s.world, selections...)
	}
	if s.options.Dead {
		heir.addLetterReader(s.app, wanted)
	} else {
		heir.addConsumer(s.app, wanted)
	}
}

// busy reports whether the consumer holds a message, or waits for the primary to confirm a verdict.
func (s *consumer) busy() bool { return s.core.Held() > 0 || s.core.Unconfirmed() || len(s.acks) > 0 }

// Arrived checks that each message found room in the consumer's window.
func (s *consumer) Arrived(slab *leaf.Slab) {
	s.held = slices.DeleteFunc(s.held, notHeld)
	bytes := 0
	for _, h := range s.held {
		bytes += h.Tag.(int)
	}
	for i := range slab.Holdings {
		h := &slab.Holdings[i]
		if len(s.held) >= s.options.Window || bytes >= s.options.WindowBytes {
			s.history.Report(history.OverWindow, "%s holds %d messages of %d and %d bytes of %d, and got offset %d",
				s.name, len(s.held), s.options.Window, bytes, s.options.WindowBytes, h.Offset)
		}
		s.counts["messages consumed"]++
		s.counts.countIf(s.options.Dead, "dead letters consumed")
		h.Tag = len(h.Encoded)
		bytes += len(h.Encoded)
		s.held = append(s.held, h)
	}
}

func notHeld(h *leaf.Holding) bool { return !h.Held() }

// TakenAway records an ack timeout as the release that it is. No other cause has a reason.
func (s *consumer) TakenAway(h *leaf.Holding, cause error) {
	if _, reason, timedOut := strings.Cut(cause.Error(), "taken back, because "); timedOut {
		s.counts["ack timeouts"]++
		s.recordFailure(h, leaf.Verdict{Kind: wire.Release, Reason: reason})
	}
}

// Drained and Wake need do nothing, since the consumer looks for messages after every event.

func (*consumer) Drained(*leaf.Slab) {}
func (*consumer) Wake()              {}

// work takes as many messages as it has idle workers.
func (s *consumer) work() {
	s.working = slices.DeleteFunc(s.working, notHeld)
	for len(s.working) < s.workers {
		h := s.core.Take()
		if h == nil {
			return
		}
		s.working = append(s.working, h)
		if s.calm {
			s.workTime = ms
		}
		s.after(pick(s.world, s.workTime, s.workTime, s.between(0, s.workTime)), func() { s.finish(h) })
	}
}

func (s *consumer) finish(h *leaf.Holding) {
	if !h.Held() {
		return
	}
	m := decodeMessage(h.Encoded)
	if q := s.queue; q.poisonings > 0 && !s.calm && !s.options.Dead && m.Number%23 == 7 {
		q.poisonings--
		s.crash()
		return
	}
	s.settle(h, s.judge(m, h.Slab.Failures))
	s.work()
}

func (s *consumer) judge(m history.Message, failures uint32) leaf.Verdict {
	if s.calm {
		return leaf.Verdict{Kind: wire.Ack}
	}
	reason := pick(s.world, "", fmt.Sprint("said ", s.name))
	switch chance := s.IntN(48); {
	case chance < 4 || s.queue.stubborn && m.Number%17 == 3 && failures < 8:
		s.counts["releases"]++
		if s.queue.impatient {
			s.retrySoon(s.queue)
		}
		return leaf.Verdict{Kind: wire.Release, Wait: pick(s.world, -1, 0, 200*ms, 1000*ms), Reason: reason}
	case chance == 4 || s.queue.picky && chance >= 36:
		s.counts["rejects"]++
		return leaf.Verdict{Kind: wire.Reject, Reason: reason}
	case chance == 5:
		return leaf.Verdict{Kind: wire.Return}
	}
	return leaf.Verdict{Kind: wire.Ack}
}

// settle tells the checker of a verdict, and then the core.
func (s *consumer) settle(h *leaf.Holding, verdict leaf.Verdict) {
	if verdict.Kind != wire.Ack {
		s.recordFailure(h, verdict)
		h.Settle(verdict)
		return
	}
	m := decodeMessage(h.Encoded)
	s.observer.group(h.Slab.Group).record.Acked(m)
	h.Settle(verdict)
	s.acks = append(s.acks, pendingAck{h, m, h.VerdictSeq()})
}

// recordFailure allows the broker to charge an attempt. A return costs none, and neither does a verdict on a dead letter.
func (s *consumer) recordFailure(h *leaf.Holding, verdict leaf.Verdict) {
	if verdict.Kind != wire.Return && !s.options.Dead {
		failure := history.Failure{Verdict: verdict.Kind, Wait: verdict.Wait, Reason: verdict.Reason}
		s.observer.group(h.Slab.Group).era.Fails(h.Offset, h.Slab.Failures, failure)
	}
}

// noteCommits records the acks that the core says are committed, and forgets those that never will be.
func (s *consumer) noteCommits() {
	s.acks = slices.DeleteFunc(s.acks, func(ack pendingAck) bool {
		committed := ack.holding.Committed(ack.seq)
		if committed {
			s.observer.group(ack.holding.Slab.Group).record.Committed(ack.message)
		}
		return committed || ack.holding.Void()
	})
}
