package leaf

import (
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/link"
)

const (
	// PathPatience is how long a server may leave a client without any path before the client tries another server.
	PathPatience = 3 * time.Second
	// idleMargin allows for the primary having lost this client before the client knew.
	idleMargin = 10 * time.Second
)

// outage is what an attachment knows while it has no path. It is zero while the path is live.
type outage struct {
	// lastHeard is when the last path was last heard from.
	lastHeard time.Duration
	// lapseAt is when the path will have been silent for the client's timeout, and the broker gives its messages to others.
	lapseAt time.Duration

	backoff  link.Backoff
	reopenAt time.Duration

	// waitingOn is the link that has given no path since waitingSince, over however many attempts.
	waitingOn    Link
	waitingSince time.Duration
	// lastAnswer is the reason that this link last gave, if it gave one.
	lastAnswer string
}

func (o *outage) waitOn(l Link, now time.Duration) {
	if o.waitingOn != l {
		o.waitingOn = l
		o.waitingSince = now
		o.lastAnswer = ""
	}
}

// LastAnswer is what the server last said when it could give no path. It is empty while the path is live.
func (a *Attachment) LastAnswer() string { return a.outage.lastAnswer }

// StuckOn is the link that has given no path for longer than PathPatience, or nil.
func (a *Attachment) StuckOn() Link {
	if a.host.Now()-a.outage.waitingSince > PathPatience {
		return a.outage.waitingOn
	}
	return nil
}

// LinkLost says that a link has ended, after so long a silence.
func (a *Attachment) LinkLost(l Link, reason string, silence time.Duration) {
	if a.channel.link == l {
		a.pathLost(reason, silence)
	}
}

func (a *Attachment) pathLost(reason string, silence time.Duration) {
	wasLive := a.channel.live
	a.closeChannel()
	if !wasLive {
		return
	}
	a.outage.lastHeard = a.host.Now() - silence
	for _, p := range a.producers {
		p.pathLost(reason)
	}
	for s := range a.subscriptions {
		s.pathLost(reason)
	}
	if silence >= a.timeout {
		a.dropHoldings()
	} else {
		a.outage.lapseAt = a.alarm.set(a.outage.lastHeard + a.timeout)
	}
}

// dropHoldings takes every message from the consumers, because the broker has given them to others, or soon will.
func (a *Attachment) dropHoldings() {
	for s := range a.attachedConsumers {
		s.dropHoldings()
	}
}

// mayHaveIdled reports whether the path has been down for so long that the queue may have been deleted as unused.
// Nobody meant its users to end then, so they go on with a new queue of the same name.
func (a *Attachment) mayHaveIdled() bool {
	life := a.queue.Domain.IdleDelete
	return life > 0 && !model.IsReplyQueue(a.name) && a.host.Now()-a.outage.lastHeard+idleMargin >= life
}
