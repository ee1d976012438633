package routing

import (
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// maxAsks bounds the asks of one channel that no put has used yet.
const maxAsks = 1 << 20

// While others wait for credit, a grant must be used in grantPatience and a second for each slowestUpload bytes.
const (
	grantPatience = 10 * time.Second
	slowestUpload = 256 << 10
)

// memoryPatience is how long a partition that has granted nothing waits for memory that others hold.
// They may be stuck, or be waiting for this very partition on another node.
const memoryPatience = time.Second

var errUnusedGrant = model.Errorf(model.CodeLimit, "a put did not arrive, and its credit kept other producers waiting")

// PutCredit is the memory that one partition of one process lends to puts, from their grant to their receipt.
// When it is all lent, asks wait in order, and so a slow disk pushes back to the producers of that partition alone.
type PutCredit struct {
	// Memory, if set, is charged all that is lent.
	Memory *budget.Account

	// granted is the part of lent that was asked for.
	limit, lent, granted int
	waiting              []*Child
	// shortSince is when the oldest ask began to wait for memory, or the zero time.
	shortSince time.Time
	// holders has each channel with a grant that it has not used.
	holders []*Child
}

// putAccount is one channel's part of the credit.
type putAccount struct {
	// costs has each ask that no put has used, oldest first. The first few are granted.
	costs   []*budget.Block
	granted int
	// awaitedSince is when others began to wait for its oldest grant, or the zero time.
	awaitedSince time.Time
	// free is the part of wire.FreePutBytes that is in use.
	free int
	// admitted and answered count the tickets, and refusals has those that wait for earlier ones to be answered, oldest first.
	admitted, answered uint64
	refusals           []refusedPut
}

// refusedPut keeps its credit until it is answered, which bounds how many can wait.
type refusedPut struct {
	ticket Ticket
	reason *model.Error
	// behind is the number of the channel's tickets that came before it.
	behind uint64
}

// NewPutCredit makes a credit of so many bytes. One put may exceed it, when no other has a grant.
func NewPutCredit(limit int) *PutCredit { return &PutCredit{limit: limit} }

// Ask queues a request for credit. An error is a breach of the protocol.
func (c *Child) Ask(ask *wire.Ask) error {
	if len(c.puts.costs) >= maxAsks {
		return wire.ErrMalformed
	}
	credit := c.Branch.credit
	c.puts.costs = append(c.puts.costs, budget.NewBlock(ask.Cost))
	credit.waiting = append(credit.waiting, c)
	return nil
}

// Grant answers the asks for which there is credit, oldest first. It returns when to call it again, or the zero time.
func (p *PutCredit) Grant(now time.Time) time.Time {
	for len(p.waiting) > 0 {
		c := p.waiting[0]
		cost := c.puts.costs[c.puts.granted]
		if p.granted > 0 && p.lent+cost.Size() > p.limit {
			return p.failSlowHolders(now)
		}
		if !p.takeMemory(now, cost) {
			return Sooner(p.failSlowHolders(now), now.Add(budget.RetryEvery))
		}
		p.lent += cost.Size()
		p.granted += cost.Size()
		c.puts.granted++
		if c.puts.granted == 1 {
			p.holders = append(p.holders, c)
		}
		c.Send(&wire.Grant{Channel: c.channel})
		p.waiting[0] = nil
		p.waiting = p.waiting[1:]
	}
	return time.Time{}
}

// takeMemory charges a grant to the process's budget, and reports whether it could. A partition that has granted nothing
// may exceed the budget by one put, whatever the others hold: by a small one at once, and by a large one after memoryPatience.
func (p *PutCredit) takeMemory(now time.Time, cost *budget.Block) bool {
	if !p.Memory.TryHold(cost) {
		if p.shortSince.IsZero() {
			p.shortSince = now
		}
		if p.granted > 0 || cost.Size() > budget.Small && now.Sub(p.shortSince) < memoryPatience {
			return false
		}
		p.Memory.Hold(cost)
	}
	p.shortSince = time.Time{}
	return true
}

func (p *PutCredit) takeBack(grant *budget.Block) {
	p.lent -= grant.Size()
	p.granted -= grant.Size()
	p.Memory.Drop(grant)
}

// failSlowHolders ends the links that have left a grant unused for too long while others wait. It returns when the next is due.
func (p *PutCredit) failSlowHolders(now time.Time) (next time.Time) {
	for _, c := range p.holders {
		if c.puts.awaitedSince.IsZero() {
			c.puts.awaitedSince = now
		}
		if due := c.puts.awaitedSince.Add(grantPatience + time.Duration(c.puts.costs[0].Size()/slowestUpload)*time.Second); now.Before(due) {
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
	account.costs = account.costs[1:]
	account.granted--
	account.awaitedSince = time.Time{}
	if account.granted == 0 {
		at := slices.Index(p.holders, c)
		p.holders = slices.Delete(p.holders, at, at+1)
	}
}

func (p *PutCredit) closeAccount(c *Child) {
	for _, refused := range c.puts.refusals {
		refused.ticket.Cancel()
	}
	c.puts.refusals = nil
	for c.puts.granted > 0 {
		p.takeBack(c.puts.costs[0])
		p.use(c)
	}
	if len(c.puts.costs) > 0 {
		p.waiting = slices.DeleteFunc(p.waiting, func(asker *Child) bool { return asker == c })
		c.puts.costs = nil
	}
}

// Ticket is a put that awaits its receipt. It must be answered or cancelled, once.
type Ticket struct {
	child *Child
	tag   uint64
	// A put has either a grant, or a part of its channel's wire.FreePutBytes.
	grant *budget.Block
	free  int
}

// Admit charges a put to the channel's credit. An error is a breach of the protocol.
func (c *Child) Admit(put *wire.Put) (Ticket, error) {
	account := &c.puts
	credit := c.Branch.credit
	cost := put.Cost()
	ticket := Ticket{child: c, tag: put.Tag}
	switch {
	case put.Granted && account.granted > 0 && account.costs[0].Size() == cost:
		ticket.grant = account.costs[0]
		credit.use(c)
	case !put.Granted && account.free+cost <= wire.FreePutBytes:
		ticket.free = cost
		account.free += cost
		credit.lent += cost
		credit.Memory.Add(cost)
	default:
		return Ticket{}, wire.ErrMalformed
	}
	account.admitted++
	return ticket, nil
}

// Refuse is Admit for a put that goes no further. Its receipt follows those of the channel's earlier puts.
func (c *Child) Refuse(put *wire.Put, reason *model.Error) error {
	behind := c.puts.admitted
	ticket, err := c.Admit(put)
	if err == nil {
		c.puts.refusals = append(c.puts.refusals, refusedPut{ticket, reason, behind})
		c.sendRefusals()
	}
	return err
}

func (c *Child) sendRefusals() {
	account := &c.puts
	for len(account.refusals) > 0 && account.refusals[0].behind <= account.answered {
		first := account.refusals[0]
		account.refusals = account.refusals[1:]
		first.ticket.send(wire.Receipt{Outcome: wire.Refused, Error: first.reason})
	}
}

// Answer sends the receipt, under the child's own channel and tag, and returns the credit.
func (t Ticket) Answer(receipt wire.Receipt) {
	t.send(receipt)
	t.child.sendRefusals()
}

func (t Ticket) send(receipt wire.Receipt) {
	t.Cancel()
	t.child.puts.answered++
	receipt.Channel, receipt.Tag = t.child.channel, t.tag
	t.child.Send(&receipt)
}

// Repay returns the credit at once, for a put that no longer takes memory but must wait for its receipt.
func (t *Ticket) Repay() {
	t.Cancel()
	t.grant, t.free = nil, 0
}

// Cancel returns the credit of a put whose channel has ended.
func (t Ticket) Cancel() {
	credit := t.child.Branch.credit
	credit.takeBack(t.grant)
	credit.lent -= t.free
	credit.Memory.Release(t.free)
	t.child.puts.free -= t.free
}
