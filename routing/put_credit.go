package routing

import (
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
)

// maxAsks bounds the asks of one channel that no put has used yet.
const maxAsks = 1 << 20

// While others wait for credit, a grant must be used in grantPatience and a second for each slowestUpload bytes.
const (
	grantPatience = 10 * time.Second
	slowestUpload = 256 << 10
)

var errUnusedGrant = wire.Errorf(wire.CodeLimit, "a put did not arrive, and its credit kept other producers waiting")

// PutCredit is the memory that one partition of one process lends to puts, from their grant to their receipt.
// When it is all lent, asks wait in line, and so a slow disk pushes back to the producers of that partition alone.
type PutCredit struct {
	limit, lent int
	waiting     []*Child
	// holders has each channel with a grant that it has not used.
	holders []*Child
}

// putAccount is one channel's part of the credit.
type putAccount struct {
	// costs has each ask that no put has used, oldest first. The first few are granted.
	costs   []int
	granted int
	// blamedSince is when others began to wait for its oldest grant, or the zero time.
	blamedSince time.Time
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

// Grant answers the asks for which there is credit, oldest first. It returns when to call it again, or the zero time.
func (p *PutCredit) Grant(now time.Time) time.Time {
	for ; len(p.waiting) > 0; p.waiting[0], p.waiting = nil, p.waiting[1:] {
		c := p.waiting[0]
		cost := c.puts.costs[c.puts.granted]
		if p.lent > 0 && p.lent+cost > p.limit {
			return p.blame(now)
		}
		p.lent += cost
		if c.puts.granted++; c.puts.granted == 1 {
			p.holders = append(p.holders, c)
		}
		c.Send(&wire.Grant{Channel: c.channel})
	}
	return time.Time{}
}

func (p *PutCredit) blame(now time.Time) (next time.Time) {
	for _, c := range p.holders {
		if c.puts.blamedSince.IsZero() {
			c.puts.blamedSince = now
		}
		if due := c.puts.blamedSince.Add(grantPatience + time.Duration(c.puts.costs[0]/slowestUpload)*time.Second); now.Before(due) {
			next = Sooner(next, due)
		} else {
			c.Branch.peer.Fail(errUnusedGrant)
		}
	}
	return next
}

// use takes a channel's oldest grant.
func (p *PutCredit) use(c *Child) {
	account := &c.puts
	account.costs, account.granted, account.blamedSince = account.costs[1:], account.granted-1, time.Time{}
	if account.granted == 0 {
		at := slices.Index(p.holders, c)
		p.holders = slices.Delete(p.holders, at, at+1)
	}
}

func (p *PutCredit) closeAccount(c *Child) {
	for c.puts.granted > 0 {
		p.lent -= c.puts.costs[0]
		p.use(c)
	}
	if len(c.puts.costs) > 0 {
		p.waiting, c.puts.costs = slices.DeleteFunc(p.waiting, func(asker *Child) bool { return asker == c }), nil
	}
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
		c.Branch.credit.use(c)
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
