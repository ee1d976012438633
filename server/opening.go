package server

import (
	"context"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/loop"
)

func (ss *session) open(f *wire.Open) error {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if _, used := ss.channels[f.Channel]; used {
		return wire.ErrMalformed
	}
	name, _, badName := model.ParseQueueName(f.Queue)
	queue, known := ss.server.directory.find(name)
	c, forbidden := ss.grant(f, name)
	switch {
	case badName != nil:
		ss.refuse(f, badName)
	case forbidden != nil:
		ss.refuse(f, forbidden)
	case len(ss.channels) >= wire.MaxChannels:
		ss.refuse(f, model.Errorf(model.CodeLimit, "this link has %d queues open, which is the limit", wire.MaxChannels))
	case known:
		ss.channels[f.Channel] = c
		ss.attach(f.Channel, queue)
	default:
		ctx, cancel := context.WithTimeout(ss.ctx, callPatience)
		ss.channels[f.Channel], c.endLookUp = c, cancel
		ss.server.running.Go(func() {
			defer cancel()
			ss.lookUp(ctx, f, c)
		})
	}
	return nil
}

func (ss *session) refuse(f *wire.Open, reason error) {
	ss.link.Send(&wire.Closed{Channel: f.Channel, Error: model.AsError(reason)})
}

func (ss *session) lookUp(ctx context.Context, f *wire.Open, c *channel) {
	queue, err := ss.server.desk.OpenQueue(ctx, *f)
	if err == nil {
		ss.server.directory.add(queue)
	}
	ss.mu.Lock()
	defer ss.mu.Unlock()
	c.endLookUp = nil
	switch {
	case ss.channels[f.Channel] != c:
	case err == nil:
		ss.attach(f.Channel, queue)
	case model.AsError(err).Code == model.CodeUnauthorized:
		// The token that was refused is a proxy's, and the client can go on elsewhere.
		ss.refuse(f, errStopping)
	default:
		ss.refuse(f, err)
	}
}

// attach posts under the mutex, so that the loop hears of the channel before it hears of its end.
func (ss *session) attach(channel wire.Channel, queue model.Queue) {
	if r := ss.server.partition(queue.Partition); r != nil {
		ss.channels[channel].loop, ss.loops[r] = r, struct{}{}
		r.post(func() { r.core.Attach(loop.Link(ss.link), ss.who, channel, queue) })
	}
}
