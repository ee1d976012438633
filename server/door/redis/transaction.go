package redis

import (
	"bytes"

	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/server/door"
)

const (
	// maxQueued bounds the commands of a transaction.
	maxQueued = 1 << 17
	// queuedCost is charged for each beside its arguments.
	queuedCost = 48
)

var queuedReply = reply("+QUEUED\r\n")

// transaction is the commands since a MULTI.
type transaction struct {
	queued []queued
	size   int
	// aborted says that a command was refused, so that EXEC runs none. Nothing is kept from then on.
	aborted bool
}

type queued struct {
	cmd  *command
	args [][]byte
	// charge is empty within the transaction's first freeBytes.
	charge door.Charge
}

func (c *conn) multi([][]byte) reply {
	if c.transaction != nil {
		return failure("ERR MULTI calls can not be nested")
	}
	c.transaction = &transaction{}
	return okReply
}

func (c *conn) discardTransaction([][]byte) reply {
	if c.transaction == nil {
		return failure("ERR DISCARD without MULTI")
	}
	c.endTransaction()
	return okReply
}

func (c *conn) endTransaction() {
	c.abortTransaction()
	c.transaction = nil
}

// abortTransaction gives back all that a transaction holds, if there is one.
func (c *conn) abortTransaction() {
	if c.transaction == nil {
		return
	}
	for _, q := range c.transaction.queued {
		q.charge.Release()
	}
	*c.transaction = transaction{aborted: true}
	c.in.source.inTransaction = false
}

// queue keeps a command for EXEC. A refusal aborts the transaction.
func (c *conn) queue(cmd *command, args [][]byte) reply {
	refusal := c.checkForTransaction(cmd, args)
	if refusal == nil && !c.transaction.aborted {
		refusal = c.keep(cmd, args)
	}
	if refusal != nil {
		c.abortTransaction()
		return refusal
	}
	return queuedReply
}

// checkForTransaction finds out early what would keep a message from being sent, as Redis does with its rights.
func (c *conn) checkForTransaction(cmd *command, args [][]byte) reply {
	if cmd.inTransaction == refused {
		return failure("ERR Command not allowed inside a transaction")
	}
	if cmd.message == nil {
		return nil
	}
	if cmd.hasLongName(args) {
		return errLongName
	}
	if _, err := c.needProducer(); err != nil {
		return c.refuse(err)
	}
	return nil
}

// keep copies a command into the transaction, within the limits and the memory budget.
func (c *conn) keep(cmd *command, args [][]byte) (refusal reply) {
	t := c.transaction
	size := queuedCost
	for _, arg := range args {
		size += len(arg) + argumentCost
	}
	t.size += size
	if len(t.queued) == maxQueued || t.size > c.door.CommandBytes+freeBytes {
		return failure("ERR a transaction is limited to %d commands and %d MiB here", maxQueued, c.door.CommandBytes>>20)
	}
	if t.size > c.in.tokenLimit && c.token.IsEndUser() {
		return failure("ERR a transaction of this user is limited to %d KiB", c.in.tokenLimit>>10)
	}
	q := queued{cmd: cmd, charge: door.Charge{Account: c.in.charged.Account}}
	for _, arg := range args {
		q.args = append(q.args, bytes.Clone(arg))
	}
	if t.size > freeBytes {
		// The command's own charge goes first, or it would be in its own way.
		c.in.release()
		if !c.in.resize(&q.charge, size) {
			return failure("OOM the server's memory has had no room for this transaction: try again, or raise --memory")
		}
		c.in.source.inTransaction = true
	}
	t.queued = append(t.queued, q)
	return nil
}

// exec hands all the messages to the producer at once, and adds all the replies at once, so that no push comes between them.
func (c *conn) exec([][]byte) reply {
	t := c.transaction
	if t == nil {
		return failure("ERR EXEC without MULTI")
	}
	defer c.endTransaction()
	if t.aborted {
		return failure("EXECABORT Transaction discarded because of previous errors.")
	}
	pending, err := c.publishTogether(t.queued)
	if err != nil {
		return abortedBy(c.refuse(err))
	}
	pieces := []piece{{bytes: reply{}.array(len(t.queued))}}
	size := 0
	for _, q := range t.queued {
		var p piece
		if q.cmd.message != nil {
			p.publish, pending = pending[0], pending[1:]
			p.subscribersHere = c.door.countHere(new(q.cmd.message(q.args)))
		} else {
			p = c.start(q.cmd, q.args)
		}
		pieces = append(pieces, p)
		size += p.cost()
		if !c.out.admits(size) {
			return nil
		}
	}
	c.out.add(pieces...)
	return nil
}

func (c *conn) publishTogether(commands []queued) (pending []driver.Pending, err error) {
	var messages []driver.Message
	for _, q := range commands {
		if q.cmd.message != nil {
			messages = append(messages, q.cmd.message(q.args))
		}
	}
	if len(messages) == 0 {
		return nil, nil
	}
	if err := c.admit(messages); err != nil {
		return nil, err
	}
	err = c.withProducer(func(p *driver.PooledProducer) (err error) {
		pending, err = p.PutTogether(c.life, messages)
		return err
	})
	if err == nil {
		c.lastPublish = pending[len(pending)-1]
	}
	return pending, err
}

// abortedBy is Redis's reply to an EXEC that is itself refused. It is nil for nil.
func abortedBy(refusal reply) reply {
	if refusal == nil {
		return nil
	}
	cause := bytes.TrimPrefix(refusal[1:], []byte("ERR "))
	return append(reply("-EXECABORT Transaction discarded because of: "), cause...)
}
