package proxy

import (
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/routing"
)

const (
	// openPatience is how long one parent has to find the primary before the next is asked.
	openPatience = 2 * time.Second
	reopenPause  = 20 * time.Millisecond
)

// Uplinks is a loop's links to possible parents.
type Uplinks interface {
	// Open gives a new channel to the parent of that rank in order of preference, or false if there is none.
	// The channel's frames then go to r.
	Open(r *Relay, rank int) (routing.Peer, wire.Channel, bool)
	// Choices is the number of parents.
	Choices() int
	// Closed says that a channel has ended.
	Closed(wire.Channel)
}

// uplink is a relay's channel to its parent. Until a parent has opened the channel, it tries one after another.
type uplink struct {
	choices Uplinks
	// parent is nil between attempts.
	parent  routing.Peer
	channel wire.Channel
	rank    int
	// refused is set when the parent of that rank has turned the relay away once.
	refused bool
	// due is when to try again, or to give up the present attempt.
	due time.Time
}

// seek starts the next attempt if that is due, and returns when to call it again.
func (u *uplink) seek(now time.Time, r *Relay) time.Time {
	if now.Before(u.due) {
		return u.due
	}
	if u.parent != nil && u.choices.Choices() < 2 {
		u.due = now.Add(openPatience)
		return u.due
	}
	if u.parent != nil {
		u.close()
		u.rank++
		u.refused = false
	}
	parent, channel, ok := u.choices.Open(r, u.rank)
	if !ok {
		// When parents come back, the best is asked first.
		u.rank = 0
		u.refused = false
		return now.Add(reopenPause)
	}
	u.parent, u.channel = parent, channel
	u.due = now.Add(openPatience)
	parent.Send(&wire.Open{Channel: channel, Queue: r.queue.Name})
	return u.due
}

// turnedAway ends an attempt that has failed. Each parent is asked twice, because a node that has just become the primary
// turns away all who were waiting on it, and is the best one to ask again.
func (u *uplink) turnedAway(now time.Time) {
	u.close()
	if u.refused {
		u.rank++
	}
	u.refused = !u.refused
	u.due = now.Add(reopenPause)
}

func (u *uplink) close() {
	if u.parent != nil {
		u.parent.Send(&wire.Close{Channel: u.channel})
		u.choices.Closed(u.channel)
		u.parent = nil
	}
}
