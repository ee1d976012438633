package redis

import (
	"bytes"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/doorway"
	"github.com/ramify-mq/ramify/internal/wire"
)

// message is what the arguments of a PUBLISH or an SPUBLISH stand for.
func (k kind) message(args [][]byte) client.Message {
	if k == shard {
		return client.Message{Props: client.Props{wire.ShardProperty: string(args[0])}, Body: args[1]}
	}
	return client.Message{Topic: string(args[0]), Body: args[1]}
}

// publish does not wait for the receipt, so a pipeline shares batches.
func (c *conn) publish(cmd *command, args [][]byte) piece {
	if refusal := checkNames(args[:1]); refusal != nil {
		return piece{bytes: refusal}
	}
	var pending client.Pending
	err := c.withProducer(func(p *client.Producer) (err error) {
		pending, err = p.PutAsync(c.life, cmd.message(args))
		return err
	})
	if err != nil {
		return piece{bytes: c.refuse(err)}
	}
	c.lastPublish = pending
	return piece{publish: pending}
}

// withProducer gives put the token's producer, and a new one if that has ended: the token's connections may outlive it by far.
func (c *conn) withProducer(put func(*client.Producer) error) error {
	for again := true; ; again = false {
		p, err := c.account.producer(c.life, c.onLostPath)
		if err != nil {
			return err
		}
		// Nothing may follow a PUBLISH that will get no reply: the client would send both again.
		if err := c.lostPublish(); err != nil {
			return err
		}
		err = put(p)
		if err == nil || !again || p.Err() == nil {
			return err
		}
		c.account.retire(p, c.onLostPath)
	}
}

// lostPublish returns the outage that the latest PUBLISH has met, or nil. It does not wait.
func (c *conn) lostPublish() error {
	if c.lastPublish == (client.Pending{}) || !isDone(c.lastPublish.Done()) {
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
		c.onLostPath = doorway.Stop
		if bytes.HasPrefix(args[1], []byte("node-redis")) {
			c.onLostPath = doorway.Repeat
		}
	}
	return okReply
}

func isDone(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}
