package sim

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	controlLane = iota
	dataLane
)

// congestedBacklog is above every limit at which a hop holds back or drops.
const congestedBacklog = 64 << 20

// longestUnnoticed is well within the time that a run has to heal, which a story's timeouts are not.
const longestUnnoticed = 30 * time.Second

// end is one side of a link, and a loop.Link. A link is two lanes each way, each in order and neither waiting for the other.
type end struct {
	owner   *process
	far     *end
	timeout time.Duration
	handle  func(wire.Frame)
	lost    func(silence time.Duration)
	// observe, if set, sees all that is sent.
	observe func(wire.Frame)

	closed bool
	// lanes are those that this end sends on.
	lanes          [2]lane
	congestedUntil time.Duration
	// delay is added to each frame that is sent before delayUntil.
	delay, delayUntil time.Duration
	encoder           wire.Encoder
}

type lane struct {
	// free is the earliest time at which the next frame can arrive.
	free time.Duration
	// After its sender has closed, the lane delivers nothing later than last.
	last time.Duration
}

func connect(from, to *process, timeout time.Duration) (near, far *end) {
	near, far = &end{owner: from, timeout: timeout}, &end{owner: to, timeout: timeout}
	near.far, far.far = far, near
	from.ends, to.ends = append(from.ends, near), append(to.ends, far)
	from.log("%s links to %s", from.name, to.name)
	return near, far
}

// SendSoon, Hold and Release hold nothing back: to the far end, a held frame is one on a slow link.
func (e *end) SendSoon(f wire.Frame)  { e.Send(f) }
func (e *end) Hold(f wire.Frame)      { e.Send(f) }
func (e *end) Release() time.Duration { return 0 }

func (e *end) Send(f wire.Frame) {
	if e.observe != nil {
		e.observe(f)
	}
	if e.closed {
		return
	}
	w, on := e.owner.world, &e.lanes[controlLane]
	if wire.OnDataLane(f) {
		on = &e.lanes[dataLane]
	}
	w.counts.countFrame(f)
	e.encoder.Frame(f)
	encoded := e.encoder.Bytes()
	e.encoder.Reset()
	latency := w.lag(w.shape.latency)
	if w.now < e.delayUntil {
		latency += e.delay
	}
	arrival := max(on.free, w.now+latency)
	on.free = arrival
	w.schedule(arrival, e.far.owner, func() {
		if !e.far.closed && (!e.closed || arrival <= on.last) {
			e.far.receive(encoded)
		}
	})
}

func (e *end) receive(encoded []byte) {
	f, err := wire.Decode([wire.HeaderBytes]byte(encoded), encoded[wire.HeaderBytes:])
	if err != nil {
		e.Fail(err)
		return
	}
	if e.owner.trace != nil {
		e.owner.log("%s > %s %s", e.far.owner.name, e.owner.name, describe(f))
	}
	e.handle(f)
}

// hold delays what is sent on a lane from now on.
func (e *end) hold(lane int, length time.Duration) {
	e.lanes[lane].free = max(e.lanes[lane].free, e.owner.now+length)
}

// slowDown delays each frame in both directions for a while, so that an answer is old by the time it comes.
func (e *end) slowDown(delay, length time.Duration) {
	for _, side := range []*end{e, e.far} {
		side.delay, side.delayUntil = delay, e.owner.now+length
		side.hearNothingFor(delay)
	}
}

// congest makes the far end a slow reader for a while. It stands for the megabytes that a run cannot afford to send.
func (e *end) congest(length time.Duration) {
	e.hold(dataLane, length)
	e.congestedUntil = max(e.congestedUntil, e.owner.now+length)
}

func (e *end) Backlog() int {
	if e.owner.now < e.congestedUntil {
		return congestedBacklog
	}
	return 0
}

func (e *end) Memory() *budget.Account { return nil }
func (e *end) DropBacklog() int        { return 0 }
func (e *end) BatchCacheBytes() int    { return wire.MaxBatchCacheBytes }

func (e *end) WhenDrained(notify func()) {
	e.owner.schedule(e.congestedUntil, e.owner, func() {
		if !e.closed {
			notify()
		}
	})
}

// hearNothingFor ends the link if the silence outlasts its timeout.
func (e *end) hearNothingFor(length time.Duration) {
	if patience := e.owner.between(e.timeout*8/10, e.timeout); length > patience {
		e.owner.after(patience, func() { e.close(e.timeout) })
	}
}

// Fail is how a process ends a link whose far end has broken the protocol. In a simulation that is always a bug.
func (e *end) Fail(reason error) {
	e.owner.history.Report(breach, "%s ended its link with %s: %v", e.owner.name, e.far.owner.name, reason)
}

// close ends this side. Each lane still delivers some of what is on its way, and the far end notices in its own time.
func (e *end) close(silence time.Duration) {
	if e.closed {
		return
	}
	p := e.owner
	p.log("%s loses its link with %s", p.name, e.far.owner.name)
	e.closed = true
	p.ends = without(p.ends, e)
	for i := range e.lanes {
		e.lanes[i].last = p.now + p.between(0, pick(p.world, 0, p.shape.latency, e.timeout))
	}
	p.after(0, func() { e.lost(silence) })
	unnoticed := p.between(0, pick(p.world, ms, ms, 300*ms, min(e.timeout, longestUnnoticed)))
	e.far.owner.after(unnoticed, func() { e.far.close(unnoticed) })
}

func (e *end) Call(context.Context, wire.Call) (json.RawMessage, error) {
	return nil, errors.ErrUnsupported
}

func (e *end) Transport() string { return "simulated" }
