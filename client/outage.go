package client

import (
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/link"
)

func (a *attachment) linkLost(l *link.Link, reason string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.link == l {
		a.pathLost(reason, l.Silence())
	}
}

func (a *attachment) pathLost(reason string, silence time.Duration) {
	wasLive := a.live
	a.closeChannel()
	if !wasLive {
		return
	}
	a.lostAt = time.Now().Add(-silence)
	for p := range a.producers {
		p.pathLost(reason)
	}
	for _, feed := range a.feeds {
		feed.pathLost(reason)
	}
	a.loseLines(reason)
	if silence >= a.client.timeout {
		a.dropHoldings()
		return
	}
	var lapse *time.Timer
	lapse = time.AfterFunc(a.client.timeout-silence, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.lapse == lapse {
			a.dropHoldings()
		}
	})
	a.lapse = lapse
}

func (a *attachment) stopLapse() {
	if a.lapse != nil {
		a.lapse.Stop()
		a.lapse = nil
	}
}

// dropHoldings is for when the broker has given this client's messages to others, or soon will.
func (a *attachment) dropHoldings() {
	for _, s := range a.consumers() {
		s.dropHoldings()
	}
}

// check ends the puts that are too old. It returns whether the path is live, or the link that has long kept it waiting.
func (a *attachment) check(now time.Time) (live bool, stuckOn *link.Link) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for p := range a.producers {
		p.expire(now)
	}
	if !a.live && now.Sub(a.waitingSince) > pathPatience {
		return false, a.waitingOn
	}
	return a.live, nil
}

// idleMargin allows for the primary having lost this client before the client knew.
const idleMargin = 10 * time.Second

// mayHaveIdled reports whether the path has been down for so long that the queue may have been deleted as unused.
// Nobody meant its users to end then, so they go on with a new one.
func (a *attachment) mayHaveIdled() bool {
	life := a.queue.Domain.IdleDelete
	return life > 0 && !model.IsReplyQueue(a.name) && time.Since(a.lostAt)+idleMargin >= life
}
