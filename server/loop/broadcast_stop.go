package loop

import (
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/proxy"
)

const (
	// stopPatience bounds the wait for producers to stop. One that is frozen, or of the first release, never answers.
	stopPatience = time.Second
	// stoppedFor is how long they are kept waiting for a hand-over that does not happen.
	stoppedFor = 3 * time.Second
)

var errBroadcastsStopped = model.Errorf(model.CodeUnavailable, "a server on the way is stopping, or the queue's primary is moving")

// broadcastStop is the pause of a partition's broadcasts before their paths are broken on purpose, by a hand-over of the
// primary or by the server's end. Each producer first gets its receipts, so that no broadcast ends as unknown.
type broadcastStop struct {
	// since is the zero time while broadcasts flow.
	since time.Time
	// final says that the server is stopping, so they never flow again.
	final bool
}

// StopBroadcasts pauses broadcasts for good, before Close. Call it until it reports true, which it does when no producer
// waits for a receipt or stopPatience has passed.
func (p *Partition) StopBroadcasts() (done bool) {
	if !p.stop.final {
		p.stop = broadcastStop{since: p.now, final: true}
	}
	return p.pauseBroadcasts()
}

// pauseBroadcasts tells producers to stop, and reports whether they have or stopPatience has passed. The pause ends with the term.
func (p *Partition) pauseBroadcasts() (done bool) {
	if p.stop.since.IsZero() {
		p.stop.since = p.now
	}
	done = true
	for _, s := range p.hops.those(isBroadcast) {
		if relay, ok := s.hop.(*proxy.Relay); ok && !relay.Live() {
			relay.Close(errBroadcastsStopped)
			continue
		}
		s.hop.Router().StopPuts()
		done = done && s.hop.Router().PutsStopped()
	}
	return done || p.now.Sub(p.stop.since) >= stopPatience
}

// resumeBroadcasts ends a pause. Producers go on only on a new channel, so it closes the old ones.
func (p *Partition) resumeBroadcasts() {
	if p.stop.since.IsZero() || p.stop.final {
		return
	}
	p.stop = broadcastStop{}
	for _, s := range p.hops.those(isBroadcast) {
		s.hop.Close(errBroadcastsStopped)
	}
}

// Tick also ends a pause whose hand-over has failed, and drops what the caches no longer need.
func (p *Partition) Tick() {
	if p.now.Sub(p.stop.since) >= stoppedFor {
		p.resumeBroadcasts()
	}
	p.caches.Tick(p.now)
	p.localCopy.Tick()
}

// takesNoProducers reports whether a queue's broadcasts are paused, here or above.
func (p *Partition) takesNoProducers(queue model.Queue) bool {
	if s := p.hops.byQueue[queue.ID]; s != nil && s.hop.Router().Stopping() {
		return true
	}
	return queue.Domain.Mode == model.Broadcast && !p.stop.since.IsZero()
}
