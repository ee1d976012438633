package redis

import (
	"bytes"
	"context"
	"errors"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// message is what the arguments of a PUBLISH or an SPUBLISH stand for.
func (k kind) message(args [][]byte) driver.Message {
	if k == shard {
		return driver.Message{Props: map[string]any{wire.ShardProperty: string(args[0])}, Body: args[1]}
	}
	return driver.Message{Topic: string(args[0]), Body: args[1]}
}

// publish does not wait for the receipt, so a pipeline shares batches.
func (c *conn) publish(cmd *command, args [][]byte) piece {
	one := [1]driver.Message{cmd.message(args)}
	if err := c.admit(one[:]); err != nil {
		return piece{bytes: c.refuse(err)}
	}
	m := &one[0]
	var pending driver.Pending
	err := c.withProducer(func(p *driver.PooledProducer) (err error) {
		pending, err = p.PutAsync(c.life, m)
		return err
	})
	if err != nil {
		return piece{bytes: c.refuse(err)}
	}
	c.lastPublish = pending
	return piece{publish: pending, subscribersHere: c.door.countHere(m)}
}

// admit returns why the token may not publish some messages, or nil. Redis's clients know no list of messages, so the error has no index.
func (c *conn) admit(messages []driver.Message) error {
	err := c.token.AdmitPuts(c.door.Queue, messages)
	if ofOne, is := errors.AsType[*driver.MessageError](err); is {
		return ofOne.Err
	}
	return err
}

// needProducer sets c.producer, if the token may publish. It reports whether the producer was opened just now.
func (c *conn) needProducer() (fresh bool, err error) {
	if c.producer != nil {
		return false, nil
	}
	ctx, cancel := context.WithTimeout(c.life, brokerPatience)
	defer cancel()
	c.producer, fresh, err = c.token.Borrow(ctx, c.door.Queue, driver.ProducerOptions{OnLostPath: c.onLostPath})
	if err != nil {
		return false, err
	}
	if mode := c.producer.Mode(); mode != model.Broadcast && mode != model.Stream {
		c.returnProducer()
		return false, errWrongMode(c.door.Queue)
	}
	return fresh, nil
}

func (c *conn) returnProducer() {
	if c.producer != nil {
		c.producer.Return()
		c.producer = nil
	}
}

// withProducer calls put with the connection's producer, and again with another if that has ended.
// A connection may outlive many, since an outage or the removal of the queue ends one.
func (c *conn) withProducer(put func(*driver.PooledProducer) error) error {
	for {
		fresh, err := c.needProducer()
		if err != nil {
			return err
		}
		// Nothing may follow a PUBLISH that will get no reply: the client would send both again.
		if err := c.lostPublish(); err != nil {
			return err
		}
		err = put(c.producer)
		if err == nil || fresh || c.producer.Err() == nil {
			return err
		}
		c.returnProducer()
	}
}

// lostPublish returns the outage that the latest PUBLISH has met, or nil. It does not wait.
func (c *conn) lostPublish() error {
	if c.lastPublish == (driver.Pending{}) || !isDone(c.lastPublish.Done()) {
		return nil
	}
	if _, err := c.lastPublish.Wait(c.life); err != nil && isOutage(err) {
		return err
	}
	return nil
}

// setInfo notes the one library that must not meet a closed connection at a failover. When a connection closes, the others
// send their unanswered commands again or report an error that their users expect. node-redis rejects their promises,
// which Socket.IO's adapter does not catch, so the process ends. The door therefore does the sending again for it.
func (c *conn) setInfo(args [][]byte) reply {
	if lower(args[0]) == "lib-name" {
		c.awaitEarlier()
		c.returnProducer()
		c.onLostPath = leaf.Stop
		if bytes.HasPrefix(args[1], []byte("node-redis")) {
			c.onLostPath = leaf.Repeat
		}
	}
	return okReply
}

// signal wakes whoever waits on a channel with room for one, without blocking.
func signal(to chan<- struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}

func isDone(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}
