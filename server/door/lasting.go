package door

import (
	"context"

	"github.com/ramify-mq/ramify/internal/leaf/driver"
)

// This file has what a door opens for a user whose connection lasts, and who speaks most of the client's protocol itself.

// Push is [driver.Conn.Push], with options that have passed Narrow.
func (t *Token) Push(ctx context.Context, queue string, options driver.ListenOptions, sink driver.Sink) error {
	conn, err := t.connectToGet(ctx, queue)
	if err != nil {
		return err
	}
	return conn.Push(ctx, queue, options, sink)
}

// Forwarder is [driver.Conn.Forwarder], if the token may consume from the queue.
func (t *Token) Forwarder(ctx context.Context, queue string, options driver.ForwardOptions) (*driver.Forwarder, error) {
	if err := t.CheckConsume(queue, options.Secret); err != nil {
		return nil, err
	}
	conn, err := t.connectFor(ctx, queue)
	if err != nil {
		return nil, err
	}
	return conn.Forwarder(ctx, queue, options)
}

// Producer is [driver.Conn.Producer], if the token may put to the queue. What it puts must have passed AdmitPuts.
func (t *Token) Producer(ctx context.Context, queue string, options driver.ProducerOptions) (*driver.Producer, error) {
	conn, err := t.connectToPut(ctx, queue)
	if err != nil {
		return nil, err
	}
	return conn.Producer(ctx, queue, options)
}

// WaitApplied is [driver.Conn.WaitApplied], if the token may put to the queue.
func (t *Token) WaitApplied(ctx context.Context, queue string, offset uint64) error {
	conn, err := t.connectToPut(ctx, queue)
	if err != nil {
		return err
	}
	return conn.WaitApplied(ctx, queue, offset)
}

// Reply is [driver.Conn.Reply], if the token may reply.
func (t *Token) Reply(ctx context.Context, to *driver.ReplyTo, mark string, reply driver.Message) error {
	// A reply's ID is ignored, and must not be judged.
	reply.ID = ""
	replies := []driver.Message{reply}
	if err := t.AdmitPuts(to.Queue(), replies); err != nil {
		return err
	}
	conn, err := t.broker.connect(ctx)
	if err != nil {
		return err
	}
	return conn.Reply(ctx, t.Owner(), to, mark, replies[0])
}
