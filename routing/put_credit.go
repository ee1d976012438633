package routing

import "github.com/ramify-mq/ramify/internal/wire"

// maxAsks bounds the asks of one channel that no put has used yet.
const maxAsks = 1 << 20

// PutCredit is the memory that one partition of one process lends to puts, from their grant to their receipt.
// When it is all lent, asks wait in line, and so a slow disk pushes back to the producers of that partition alone.
type PutCredit struct {
	limit, lent int
	waiting     []*Child
}

// putAccount is one channel's part of the credit.
type putAccount struct {
	// costs has each ask that no put has used, oldest first. The first few are granted.
	costs   []int
	granted int
	// free is the part of wire.FreePutBytes that is in use.
	free int
}

// NewPutCredit makes a budget of bytes. One put may exceed it, alone.
func NewPutCredit(limit int) *PutCredit { return &PutCredit{limit: limit} }

// Ask queues a request for credit. An error is a breach of the protocol.
func (c *Child) Ask(ask *wire.Ask) error {
	if len(c.puts.costs) >= maxAsks {
		return wire.ErrMalformed
	}
	credit := c.Branch.credit
	c.puts.costs = append(c.puts.costs, ask.Cost)
	credit.waiting = append(credit.waiting, c)
	return nil
}

// Grant answers the asks for which there is credit, oldest first.
func (p *PutCredit) Grant() {
	for len(p.waiting) > 0 {
		if c := p.waiting[0]; !c.closed {
			cost := c.puts.costs[c.puts.granted]
			if p.lent > 0 && p.lent+cost > p.limit {
				return
			}
			p.lent += cost
			c.puts.granted++
			c.Send(&wire.Grant{Channel: c.channel})
		}
		p.waiting[0], p.waiting = nil, p.waiting[1:]
	}
}

func (p *PutCredit) closeAccount(c *Child) {
	for _, cost := range c.puts.costs[:c.puts.granted] {
		p.lent -= cost
	}
	c.puts.costs, c.puts.granted = nil, 0
}

// Ticket is a put that awaits its receipt. It must be answered or cancelled, once.
type Ticket struct {
	child *Child
	tag   uint64
	cost  int
	free  bool
}

// Admit charges a put to the channel's credit. An error is a breach of the protocol.
func (c *Child) Admit(put *wire.Put) (Ticket, error) {
	account, cost := &c.puts, put.Cost()
	switch {
	case put.Granted && account.granted > 0 && account.costs[0] == cost:
		account.costs, account.granted = account.costs[1:], account.granted-1
	case !put.Granted && account.free+cost <= wire.FreePutBytes:
		account.free += cost
		c.Branch.credit.lent += cost
	default:
		return Ticket{}, wire.ErrMalformed
	}
	return Ticket{c, put.Tag, cost, !put.Granted}, nil
}

// Answer sends the receipt, under the child's own channel and tag, and returns the credit.
func (t Ticket) Answer(receipt wire.Receipt) {
	t.Cancel()
	receipt.Channel, receipt.Tag = t.child.channel, t.tag
	t.child.Send(&receipt)
}

// Repay returns the credit at once, for a put that no longer takes memory but must wait for its receipt.
func (t *Ticket) Repay() {
	t.Cancel()
	t.cost = 0
}

// Cancel returns the credit of a put whose channel has ended.
func (t Ticket) Cancel() {
	t.child.Branch.credit.lent -= t.cost
	if t.free {
		t.child.puts.free -= t.cost
	}
}
