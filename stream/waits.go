package stream

import (
	"slices"

	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/routing"
)

// wait stands for any number of writers, by the lowest and the highest offset that they wait for. It is zero if there is none.
type wait struct{ lowest, highest uint64 }

func (w *wait) add(through uint64) {
	if w.highest == 0 || through < w.lowest {
		w.lowest = through
	}
	w.highest = max(w.highest, through)
}

// waits has the channels on which writers wait for the coherent readers of the whole tree.
type waits struct {
	waiting []*channel
	// complete is the offset below which that wait is known to be over. It stays over, since a new lease counts only from the head.
	complete uint64
	// fresh has the waits that have begun since a relay last passed them up.
	fresh wait
}

// await takes a writer's wait for the offsets below through.
func (h *Hop) await(child *routing.Child, through uint64) {
	ws := &h.waits
	if through <= ws.complete {
		child.Send(&wire.Applied{Channel: child.Channel(), Through: ws.complete})
		return
	}
	c := h.channelOf(child)
	if c.wait == (wait{}) {
		ws.waiting = append(ws.waiting, c)
	}
	c.wait.add(through)
	ws.fresh.add(through)
}

// Complete says that the wait for the offsets below through is over in the whole tree, and tells the writers.
func (h *Hop) Complete(through uint64) {
	ws := &h.waits
	ws.complete = max(ws.complete, through)
	h.slot.Budget().Spend(work.Items(len(ws.waiting) / 8))
	ws.waiting = slices.DeleteFunc(ws.waiting, func(c *channel) bool {
		if c.wait != (wait{}) && c.wait.lowest <= ws.complete {
			c.child.Send(&wire.Applied{Channel: c.child.Channel(), Through: ws.complete})
			c.wait.lowest = ws.complete + 1
		}
		if c.wait.highest <= ws.complete {
			c.wait = wait{}
		}
		return c.wait == wait{}
	})
}
