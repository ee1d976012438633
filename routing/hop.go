package routing

import (
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
)

// Hop is one queue at one place in its tree: the primary, or a relay. Its loop calls it, and gives it the time.
type Hop interface {
	Slot
	Router() *Router

	// ClassAdded comes from the router before anything else about a class. The hop may refuse it.
	ClassAdded(*Class)
	// ClassRemoved comes after the settlements of the class's last group.
	ClassRemoved(*Class)
	// Settled takes a verdict, whose offsets the router has split in two. s.Offsets has those that the group held, and it
	// holds them no longer unless the verdict is Try. stray has those that it did not hold, such as messages that were
	// delivered over an earlier channel. For a Claim, all the offsets are in stray.
	Settled(g *Group, s wire.Settlement, stray wire.Ranges)

	// Attached answers a new child with Opened, now or when the path is live.
	Attached(*Child)
	// Put takes a put whose credit is charged. It owns the ticket, also if it returns an error.
	Put(now time.Time, put *wire.Put, ticket Ticket) error
	// Flush does all that the frames since the last call ask for. It returns when to call it again, or the zero time.
	Flush(now time.Time) time.Time
	// Close ends the hop and its channels.
	Close(reason *model.Error)
}

// Slot is a hop's place in its loop.
type Slot interface {
	// Wake asks for a Flush in this turn or, from within Flush, the next.
	Wake()
	// Budget is the work that the hop may do now, in an event or in a Flush.
	Budget() *work.Budget
	// Resume asks for a Flush after the other hops have had theirs, for work that the budget has left undone.
	Resume()
	// Leave says that the hop has ended.
	Leave()
}
