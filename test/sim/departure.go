package sim

import (
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
)

func (c *client) crash() {
	c.log("FAULT %s crashes", c.name)
	c.depart(0)
}

// leave closes the client cleanly, although the link may lose its last frames.
func (c *client) leave(absence time.Duration) {
	c.log("%s leaves", c.name)
	for _, s := range c.consumers {
		s.close()
	}
	if c.attachment != nil {
		c.attachment.End(leaf.ErrClosed)
	}
	c.depart(absence)
}

func (c *client) queueRemoved() {
	if !c.queue.deleted {
		c.history.Report(breach, "%s is told that %s has been removed", c.name, c.queue.Name)
	}
	c.leave(c.between(0, 100*ms))
}

// followQueue is called when another queue has taken the name of the client's, and reports whether the client goes on with it.
// The core decides whether its users survive that. A client whose messages are named in the old queue's history leaves instead.
func (c *client) followQueue(id model.QueueID) bool {
	if !c.queue.deleted || c.queue.Domain.IdleDelete == 0 || c.producer != nil && len(c.producer.pending) > 0 {
		c.queueRemoved()
		return false
	}
	c.counts["clients that went on with a new queue"]++
	c.queue = c.everyQueue[id-1]
	if c.producer != nil {
		c.producer.record = c.queue.record.Producer()
	}
	return true
}

// depart replaces the client, after a while, with a new one that does the same work on the queue that then has the name.
func (c *client) depart(absence time.Duration) {
	c.die()
	c.clients = slices.DeleteFunc(c.clients, func(other *client) bool { return other == c })
	if c.producer != nil {
		for _, put := range c.producer.pending {
			c.producer.record.Unknown(put.message)
		}
	}
	for _, s := range c.subscribers {
		s.record.Closed()
	}
	c.away++
	c.world.after(absence, func() {
		c.away--
		heir := c.addClient(c.queueNamed(c.queue.Name))
		if c.producer != nil {
			heir.addProducer().keepPutting()
		}
		for _, s := range c.consumers {
			s.succeedAt(heir)
		}
		for range c.subscribers {
			heir.addSubscriber(pick(c.world, selections...))
		}
	})
}

// replaceGroup closes a consumer or a subscriber, and starts one like it.
func (c *client) replaceGroup() {
	switch {
	case !c.opened():
	case len(c.subscribers) > 0:
		pick(c.world, c.subscribers...).replace()
	case len(c.consumers) > 0:
		pick(c.world, c.consumers...).replace()
	}
}
