package driver

import (
	"cmp"
	"context"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// pushGroup is one subscription to a broadcast, for all of an attachment's push subscribers that want the same.
type pushGroup struct {
	attachment *attachment
	interest   wire.Interest
	core       *leaf.Subscription
	// placed has the members that the primary has confirmed.
	placed map[*PushSubscriber]struct{}
}

// join waits until the primary knows of the subscriber. It releases the attachment's mutex meanwhile.
func (s *PushSubscriber) join(ctx context.Context, options *ListenOptions) error {
	a := s.attachment
	interest, err := a.interestInBroadcast(options)
	if err != nil {
		return err
	}
	g := a.pushGroups[interest]
	if g == nil {
		g = &pushGroup{attachment: a, interest: interest, placed: map[*PushSubscriber]struct{}{}}
		g.core = a.core.Subscribe(interest, g)
		if a.pushGroups == nil {
			a.pushGroups = map[wire.Interest]*pushGroup{}
		}
		a.pushGroups[interest] = g
	}
	s.group = g
	if confirmed := a.await(ctx, g.core.Join()); !confirmed || g.core.Err() != nil {
		g.remove(s)
		return cmp.Or(g.core.Err(), a.notReached(ctx))
	}
	g.placed[s] = struct{}{}
	s.sink.Placed(s, model.Broadcast, leaf.Cursor{})
	s.sink.Live(g.core.Live(), leaf.Cursor{})
	return nil
}

func (g *pushGroup) remove(s *PushSubscriber) {
	delete(g.placed, s)
	switch {
	case g.core.Err() != nil:
	case g.core.Members() > 1:
		g.attachment.core.Expect(g.core.Leave())
	default:
		delete(g.attachment.pushGroups, g.interest)
		g.core.Close()
	}
}

// push gives each group its share of a frame.
func (a *attachment) push(d *wire.Deliver) {
	frame := decodeFrame(d, a.conn, copyEvent)
	batch := newBatch(&frame)
	for _, target := range d.Targets {
		if g, ok := a.core.Subscriber(target.Group).(*pushGroup); ok {
			for s := range g.placed {
				batch.give(s.sink, target.Offsets, leaf.Cursor{}, leaf.Mark{})
			}
		}
	}
}

// Gap is part of leaf.Subscriber.
func (g *pushGroup) Gap(gap leaf.Gap) {
	for s := range g.placed {
		s.sink.Gap(Gap{Reason: gap.Reason, Live: gap.Live}, leaf.Mark{})
		s.sink.Live(gap.Live, leaf.Cursor{})
	}
}

// Ended is part of leaf.Subscriber.
func (g *pushGroup) Ended(reason error) {
	delete(g.attachment.pushGroups, g.interest)
	for s := range g.placed {
		s.sink.Ended(reason)
	}
}
