package stream

import (
	"math"
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/routing"
)

// linger is how long a relay goes on following after its last reader has left. It is longer than any lease,
// so the relay can then leave without making a writer wait.
const linger = 3 * time.Second

// Relay is a hop whose source is its parent. It follows the parent only while it has readers, so one that only has producers
// is sent no messages.
type Relay struct {
	*Hop
	parent  routing.Peer
	channel wire.Channel
	local   Copy

	// state is the relay as the parent last heard of it. Its Reader is 0 while the relay does not follow.
	state      wire.ReaderState
	lastReader wire.GroupID
	// started is set once the parent has said where that reader stands. heard is then the parent's head.
	started bool
	heard   uint64
	// seq is that of the last Follow which asked for a confirmation.
	seq uint64
	// coherentUntil is how long the parent may wait for the relay's reports of what has been applied.
	coherentUntil time.Time
	idleSince     time.Time
}

// NewRelay makes the hop of a relay whose channel has opened.
func NewRelay(slot routing.Slot, router *routing.Router, caches *Caches, local Copy, parent routing.Peer, opened *wire.Opened) *Relay {
	r := &Relay{parent: parent, channel: opened.Channel, local: local}
	r.Hop = NewHop(slot, router, (*parentSource)(r), caches, opened)
	return r
}

// parentSource is a relay in its role as its hop's Source.
type parentSource Relay

func (r *parentSource) Confirm(lease bool) {
	r.seq++
	frame := &wire.Follow{Channel: r.channel, Seq: r.seq}
	if r.state.Reader == 0 {
		r.lastReader++
		r.state.Reader = r.lastReader
		frame.Added = []wire.NewReader{{Reader: r.state.Reader, Start: wire.StartNow, Relay: true}}
	}
	r.state, _ = (*Relay)(r).present()
	frame.States = []wire.ReaderState{r.state}
	frame.States[0].Renew = lease
	r.parent.Send(frame)
}

// Load prefers the node's own log, which costs no link anything.
func (r *parentSource) Load(wanted wire.Range, again bool) {
	loaded := func(span *wire.Span, asOf uint64) { r.Loaded(wanted.First, span, asOf) }
	if again || !LoadFromLog(r.local, &r.queue, wanted, loaded) {
		r.parent.Send(&wire.Pull{Channel: r.channel, Range: wanted})
	}
}

// FromParent takes a frame of the relay's channel. A *model.Error ends the relay, and any other error is a breach of the protocol.
func (r *Relay) FromParent(now time.Time, frame wire.ChannelFrame) error {
	switch f := frame.(type) {
	case *wire.Span:
		return r.takeSpan(f)
	case *wire.Notice:
		return r.takeNotice(now, f)
	case *wire.Applied:
		r.Complete(f.Through)
		return nil
	}
	return wire.ErrMalformed
}

func (r *Relay) takeSpan(span *wire.Span) error {
	span.Memory = budget.NewBlock(span.Parcel.Memory())
	switch {
	case !r.started:
		// It was on its way when the relay stopped following.
	case span.Kind == wire.SpanPulled && span.Covers.End <= r.heard:
		r.Loaded(span.Covers.First, span, r.heard)
	case span.Kind == wire.SpanHead && span.Covers.First >= r.heard:
		r.heard = span.Covers.End
		r.Append(span)
	default:
		return wire.ErrMalformed
	}
	return nil
}

func (r *Relay) takeNotice(now time.Time, notice *wire.Notice) error {
	leased := false
	for _, event := range notice.Events {
		switch {
		case event.Reader != r.state.Reader:
		case event.Kind == wire.ReaderRefused:
			return model.Errorf(model.CodeUnavailable, "a server on the way was refused: %v", event.Error)
		case event.Kind == wire.ReaderFollowing && r.started:
			// A second start could put the head below the readers that the relay has.
			return wire.ErrMalformed
		case event.Kind == wire.ReaderFollowing:
			r.started = true
			r.heard = event.Place.Next
			r.cache.forgetBeyond(r.heard)
		case event.Kind == wire.ReaderLeased:
			leased = true
			r.coherentUntil = now.Add(linger)
		}
	}
	if notice.Seq != 0 && (notice.Seq != r.seq || !r.started) {
		return wire.ErrMalformed
	}
	if r.started {
		r.heard = max(r.heard, notice.Head)
		r.Advance(r.heard, notice.Floor)
	}
	if notice.Seq != 0 {
		r.Confirmed(leased)
	}
	return nil
}

// present is what the relay would tell its parent now. The time is when that may change by itself, or the zero time.
func (r *Relay) present() (state wire.ReaderState, due time.Time) {
	state = wire.ReaderState{Reader: r.state.Reader, Subscribers: min(r.Subscribers(), math.MaxInt32)}
	state.Applied, due = r.Applied()
	return state, due
}

// Flush serves the readers, and tells the parent what has changed. It returns when to call it again, or the zero time.
func (r *Relay) Flush(now time.Time) time.Time {
	due := r.Hop.Flush(now)
	r.passWaitsUp()
	if r.state.Reader == 0 {
		return due
	}
	state, changes := r.present()
	applied := state.Applied != r.state.Applied && now.Before(r.coherentUntil)
	// A confirmation that is about to be asked for will take the count along.
	counted := state.Subscribers != r.state.Subscribers && len(r.confirms.next) == 0
	if applied || counted {
		r.state = state
		r.parent.Send(&wire.Follow{Channel: r.channel, States: []wire.ReaderState{state}})
	}
	return routing.Sooner(routing.Sooner(due, changes), r.leaveIfIdle(now))
}

func (r *Relay) passWaitsUp() {
	fresh := r.waits.fresh
	r.waits.fresh = wait{}
	if fresh.highest > 0 {
		r.parent.Send(&wire.AwaitApplied{Channel: r.channel, Through: fresh.highest})
	}
	if fresh.lowest < fresh.highest {
		r.parent.Send(&wire.AwaitApplied{Channel: r.channel, Through: fresh.lowest})
	}
}

// leaveIfIdle stops following once the relay has long had no reader. It returns when to call it again, or the zero time.
func (r *Relay) leaveIfIdle(now time.Time) time.Time {
	switch {
	case !r.Idle():
		r.idleSince = time.Time{}
		return time.Time{}
	case r.idleSince.IsZero():
		r.idleSince = now
	case now.Sub(r.idleSince) >= linger:
		r.parent.Send(&wire.Follow{Channel: r.channel, Removed: []wire.GroupID{r.state.Reader}})
		r.state, r.started, r.idleSince = wire.ReaderState{}, false, time.Time{}
		return time.Time{}
	}
	return r.idleSince.Add(linger)
}

// Following reports whether the parent has a reader for the relay. The relay should not be closed meanwhile, unless its path has broken.
func (r *Relay) Following() bool { return r.state.Reader != 0 }
