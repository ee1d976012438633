package sim

import (
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
)

func (c *client) crash() {
	c.log("FAULT %s crashes", c.name)
	c.depart(0)
}

// leave closes the client cleanly, although the link may lose its last words.
func (c *client) leave(absence time.Duration) {
	c.log("%s leaves", c.name)
	for _, s := range c.consumers {
		s.stop()
	}
	c.reportNow()
	if c.end != nil {
		c.end.Send(&wire.Close{Channel: c.channel})
	}
	c.depart(absence)
}

func (c *client) queueRemoved() {
	if !c.queue.deleted {
		c.history.Report(breach, "%s is told that %s has been removed", c.name, c.queue.Name)
	}
	c.leave(c.between(0, 100*ms))
}

// depart replaces the client, after a while, with a new one that does the same work on the queue that then has the name.
func (c *client) depart(absence time.Duration) {
	c.die()
	c.clients = slices.DeleteFunc(c.clients, func(other *client) bool { return other == c })
	if c.producer != nil {
		c.producer.finish(len(c.producer.batches), c.producer.record.Unknown)
	}
	subscribers := c.subscribers()
	for _, s := range subscribers {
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
		for range subscribers {
			heir.addSubscriber(pick(c.world, selections...))
		}
	})
}

// replaceGroup closes a consumer or a subscriber, and starts one like it.
func (c *client) replaceGroup() {
	if subscribers := c.subscribers(); len(subscribers) > 0 {
		pick(c.world, subscribers...).replace()
	} else if len(c.consumers) > 0 {
		pick(c.world, c.consumers...).replace()
	}
}
