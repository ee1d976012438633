package sim

import (
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/test/support/history"
)

// consumer is one of an app's, through all the groups that it moves between.
type consumer struct {
	*client
	app *app
	// letters says that it takes the dead letters.
	letters  bool
	wanted   selection
	priority int32
	// resting is the consumer's own pause, and not that of its process.
	resting             bool
	consumerID          wire.ConsumerID
	window, windowBytes int

	// own ends with the current group. Those before it wait for what they hold to be settled.
	own []*consumerGroup
	// held is in the order of arrival.
	held      []*holding
	heldBytes int
	// ended is set by a close, and by a refusal that is final.
	ended bool
	application
}

type holding struct {
	group   *consumerGroup
	message history.Message
	offset  uint64
	size    int
	stamp   wire.Stamp
	taken   bool
}

func (c *client) addConsumer(a *app, wanted selection) *consumer {
	return c.startConsumer(&consumer{app: a, wanted: wanted, priority: pick[int32](c.world, 0, 0, 0, 1)})
}

func (c *client) addLetterReader(a *app, wanted selection) {
	c.startConsumer(&consumer{app: a, wanted: wanted, letters: true})
}

func (c *client) startConsumer(s *consumer) *consumer {
	s.client, s.consumerID = c, wire.ConsumerID{Opened: epoch.Add(c.now).UnixNano(), Random: c.Uint64()}
	s.window, s.windowBytes = pick(c.world, 1, 3, 10, 100), pick(c.world, 400, 1<<20, 1<<20)
	s.workers, s.workTime = pick(c.world, 4, s.window, s.window), pick(c.world, ms, 20*ms, 700*ms)
	c.consumers = append(c.consumers, s)
	s.regroup(0)
	c.reportSoon()
	if c.queue.restless && c.oneIn(2) {
		s.keepChanging()
	}
	return s
}

// interest gives up its filter after the faults, if that could keep the one active consumer from draining the queue.
func (s *consumer) interest(generation uint64) wire.Interest {
	interest := wire.Interest{App: s.app.name, AppFilter: s.app.selection.expression, Topic: s.wanted.topic, Filter: s.wanted.expression,
		Priority: s.priority, Dead: s.letters, Generation: generation}
	if s.domain.Exclusive && !s.letters {
		interest.ConsumerID = s.consumerID
		if s.calm {
			interest.Topic, interest.Filter = "", ""
		}
	}
	return interest
}

func (s *consumer) current() *consumerGroup { return s.own[len(s.own)-1] }

func (s *consumer) followInterest() {
	if had := s.current().interest; !s.ended && had != s.interest(had.Generation) {
		s.regroup(had.Generation)
	}
}

func (s *consumer) regroup(generation uint64) {
	if len(s.own) > 0 {
		s.returnPrefetched()
		s.current().touch()
	}
	s.own = append(s.own, newConsumerGroup(s, s.interest(generation)))
}

func (s *consumer) keepChanging() {
	s.after(s.between(ms, 3000*ms), func() {
		if s.ended || s.calm {
			return
		}
		s.counts["changes of a consumer"]++
		switch s.IntN(3) {
		case 0:
			s.priority = pick[int32](s.world, 0, 1, 2)
		case 1:
			s.wanted = pick(s.world, selections...)
		default:
			s.rest(true)
			s.after(s.spell()/2, func() { s.rest(false) })
		}
		s.followInterest()
		s.reportNow()
		s.keepChanging()
	})
}

func (s *consumer) rest(resting bool) {
	s.resting = resting
	if resting {
		s.returnPrefetched()
	}
	s.current().touch()
	s.reportNow()
}

// settle ends a holding with a verdict.
func (s *consumer) settle(h *holding, said verdict) {
	s.letGo(h)
	h.group.say(h, said)
	if said.Verdict == wire.Ack {
		h.group.record.Acked(h.message)
	}
	s.current().touch()
}

func (s *consumer) letGo(h *holding) {
	s.held, s.heldBytes = slices.DeleteFunc(s.held, func(other *holding) bool { return other == h }), s.heldBytes-h.size
}

func (s *consumer) returnPrefetched() {
	for _, h := range slices.Clone(s.held) {
		if !h.taken {
			s.settle(h, verdictOf(wire.Return))
		}
	}
}

func (s *consumer) dropHoldings() { s.held, s.heldBytes = nil, 0 }

func (s *consumer) stop() {
	s.ended = true
	s.dropHoldings()
	for _, g := range s.own {
		g.touch()
	}
}

// fail is for a consumer whose app is not there. Its program starts another after a while, which may register the app again.
func (s *consumer) fail(refusal *model.Error) {
	if refusal.Code != model.CodeNotFound || !s.letters && !s.queue.ledger.EverRemoved(s.app.name) {
		s.history.Report(breach, "a consumer of app %s at %s is refused: %v", s.app.name, s.name, refusal)
	}
	if !s.ended {
		s.stop()
		s.after(s.between(100*ms, 1500*ms), s.replace)
	}
}

func (s *consumer) replace() {
	if at := slices.Index(s.consumers, s); at >= 0 {
		s.consumers = slices.Delete(s.consumers, at, at+1)
		s.stop()
		s.reportNow()
		s.succeedAt(s.client)
	}
}

func (s *consumer) succeedAt(heir *client) {
	wanted := selection{}
	if !s.calm {
		wanted = pick(s.world, selections...)
	}
	if s.letters {
		heir.addLetterReader(s.app, wanted)
	} else {
		heir.addConsumer(s.app, wanted)
	}
}
