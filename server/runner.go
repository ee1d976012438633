package server

import (
	"sync"
	"time"

	"github.com/ramify-mq/ramify/consensus"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/tally"
	"github.com/ramify-mq/ramify/server/loop"
)

// inboxEvents bounds a loop's inbox, and the events of one turn. A loop never blocks, so a full inbox soon has room.
const inboxEvents = 256

var errStopping = model.Errorf(model.CodeUnavailable, "the server is stopping")

// runner is the goroutine of one loop, with those of its disk workers.
type runner[Core loop.Core] struct {
	server *Server
	core   Core
	inbox  chan func()
	// syncs belongs to the loop.
	syncs tally.Durations
}

func newRunner[Core loop.Core](s *Server) *runner[Core] {
	return &runner[Core]{server: s, inbox: make(chan func(), inboxEvents)}
}

func (r *runner[Core]) post(event func()) {
	select {
	case r.inbox <- event:
		return
	default:
	}
	select {
	case r.inbox <- event:
	case <-r.server.life.Done():
	}
}

// call runs look in the loop and waits for it. After an error it has not run, and never will.
func (r *runner[Core]) call(look func(Core)) error {
	var decided sync.Once
	ran := make(chan struct{})
	r.post(func() {
		decided.Do(func() {
			look(r.core)
			close(ran)
		})
	})
	select {
	case <-ran:
		return nil
	case <-r.server.life.Done():
		decided.Do(func() {})
		return errStopping
	}
}

func (r *runner[Core]) run() {
	defer r.core.Close()
	// All loops tick together, so that their heartbeats share packets.
	nextTick := time.Now().Truncate(consensus.TickEvery).Add(consensus.TickEvery)
	nextTick = time.Now().Add(time.Until(nextTick))
	timer := time.NewTimer(0)
	defer timer.Stop()
	var alarm time.Time
	for {
		var event func()
		select {
		case event = <-r.inbox:
		case <-timer.C:
			alarm = time.Time{}
		case <-r.server.life.Done():
			return
		}
		now := time.Now()
		r.core.Begin(now)
		if event != nil {
			event()
		}
		for waiting := len(r.inbox); waiting > 0; waiting-- {
			(<-r.inbox)()
		}
		// Ticks that a stall has missed are not made up for: the others' frames were held up too.
		if late := now.Sub(nextTick); late >= 0 {
			nextTick = nextTick.Add(late.Truncate(consensus.TickEvery) + consensus.TickEvery)
			r.core.Tick()
		}
		due := r.core.Flush()
		r.server.longestTurn.Observe(now, time.Since(now))
		if r.server.isNode() && (due.IsZero() || nextTick.Before(due)) {
			due = nextTick
		}
		if !due.IsZero() && (alarm.IsZero() || due.Before(alarm)) {
			alarm = due
			timer.Reset(time.Until(due))
		}
	}
}
