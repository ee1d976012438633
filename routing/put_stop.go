package routing

import "github.com/ramify-mq/ramify/internal/wire"

// putStop is a router's request that its children put no more. It lasts as long as the router.
type putStop struct {
	asked bool
	// awaited has the children that have yet to answer.
	awaited map[*Child]struct{}
}

// StopPuts asks every child to stop putting, once. Each must have been sent Opened, and none may be attached afterwards.
func (r *Router) StopPuts() {
	if r.stop.asked {
		return
	}
	r.stop = putStop{asked: true, awaited: map[*Child]struct{}{}}
	for _, c := range r.children {
		r.stop.awaited[c] = struct{}{}
		c.Send(&wire.StopPuts{Channel: c.channel})
	}
}

// Stopping reports whether StopPuts has been called.
func (r *Router) Stopping() bool { return r.stop.asked }

// PutsStopped reports whether every child has answered StopPuts, or has left.
func (r *Router) PutsStopped() bool { return r.stop.asked && len(r.stop.awaited) == 0 }

// StoppedPuts takes the child's answer to StopPuts.
func (c *Child) StoppedPuts() { delete(c.router.stop.awaited, c) }
