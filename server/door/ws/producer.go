package ws

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/door"
)

const (
	// So many puts of a producer may wait to be sent, and as many again for their outcome. Then its connection is not read.
	maxWaitingPuts = 32
	// producerLife is how long an unused one stays, and keeps its queue from being idle.
	producerLife = 10 * time.Second
	// An epoch's lowest bits count within one lineage of IDs, which a partition remembers as one producer.
	lineageEpochs = 1 << 20
)

var errBehindFailure = leaf.NewError("the put is not stored, because an earlier one of its epoch has failed", leaf.ErrRefused)

// producerKey has no name for the puts that a client does not number.
type producerKey struct{ queue, name string }

// producer sends the puts of one key in their order, and answers them in that order. It has a goroutine while it is in use.
type producer struct {
	conn   *conn
	key    producerKey
	puts   chan *put
	cancel context.CancelFunc
	// coming counts the puts that the reader has begun to give it. The connection's mutex guards it.
	coming int
	// excess marks one that is beyond the connection's limit. It only refuses puts, which it must do itself, since a refusal ends an epoch.
	// The connection's mutex guards it.
	excess bool

	// The rest belongs to run. inner is nil until a put needs it, and sent has the puts without an answer.
	inner *driver.Producer
	sent  []*put
	// These are for a client that numbers its puts. nextSeq is 0 until its first, and failed says that the epoch has ended.
	epoch, nextSeq uint64
	failed         bool
	// counted is the last lineage that has counted as a new producer of an end user.
	counted wire.ProducerID
}

// enqueue blocks while the producer has too many puts.
func (c *conn) enqueue(key producerKey, p *put) (err error) {
	to := c.producerFor(key)
	if to == nil {
		c.end(dismissed, c.tooManyProducers())
		return leaf.ErrClosed
	}
	c.door.unansweredPuts.Add(1)
	select {
	case to.puts <- p:
		return nil
	default:
	}
	c.awaitWithoutReading(func() {
		select {
		case to.puts <- p:
		case <-c.life.Done():
			c.door.unansweredPuts.Add(-1)
			err = leaf.ErrClosed
		}
	})
	return err
}

func (c *conn) tooManyProducers() *door.Problem {
	return door.Refuse(door.CodeLimit, "this connection has put with %d producers in the last %v, which is the limit", c.user.allowance.producers, producerLife)
}

// producerFor returns nil if the connection has as many excess producers as proper ones.
func (c *conn) producerFor(key producerKey) *producer {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.producers[key]
	if p == nil {
		if len(c.producers) >= 2*c.user.allowance.producers {
			return nil
		}
		ctx, cancel := context.WithCancel(c.door.life)
		p = &producer{conn: c, key: key, puts: make(chan *put, maxWaitingPuts), cancel: cancel, excess: len(c.producers) >= c.user.allowance.producers}
		if c.producers == nil {
			c.producers = map[producerKey]*producer{}
		}
		c.producers[key] = p
		c.tasks.Go(func() { p.run(ctx) })
	}
	p.coming++
	return p
}

// finish follows the end of the connection. The puts that have come get some time to be stored.
func (p *producer) finish() {
	close(p.puts)
	time.AfterFunc(producerLife, p.cancel)
}

func (p *producer) run(ctx context.Context) {
	defer p.cancel()
	defer p.closeInner()
	idle := time.NewTimer(producerLife)
	defer idle.Stop()
	for puts := p.puts; puts != nil || len(p.sent) > 0; {
		var outcome, cancelled <-chan struct{}
		incoming := puts
		switch {
		case len(p.sent) == 0:
			idle.Reset(producerLife)
		case p.sent[0].refusal != nil:
			p.answerOldest()
			continue
		default:
			outcome, cancelled = p.sent[0].pending.Done(), ctx.Done()
		}
		if len(p.sent) >= maxWaitingPuts {
			incoming = nil
		}
		select {
		case next, open := <-incoming:
			if open {
				p.accept(ctx, next)
			} else {
				puts = nil
			}
		case <-outcome:
			p.answerOldest()
		case <-cancelled:
			p.closeInner()
		case <-idle.C:
			if len(p.sent) == 0 && p.retire() {
				return
			}
		}
	}
}

// retire takes the producer off its connection, unless a put is on its way.
func (p *producer) retire() bool {
	c := p.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if p.coming == 0 {
		delete(c.producers, p.key)
	}
	return p.coming == 0
}

func (p *producer) closeInner() {
	if p.inner != nil {
		p.inner.Abandon()
		p.inner = nil
	}
}

func (p *producer) numbered() bool { return p.key.name != "" }

// arrive counts a put that has come, and refuses it while the producer is in excess.
func (p *producer) arrive() error {
	c := p.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	p.coming--
	p.excess = p.excess && len(c.producers) > c.user.allowance.producers
	if p.excess {
		return c.tooManyProducers()
	}
	return nil
}

func (p *producer) accept(ctx context.Context, next *put) {
	next.refusal = cmp.Or(next.refusal, p.arrive())
	if p.numbered() {
		next.refusal = cmp.Or(p.checkNumber(next), next.refusal)
	}
	if next.refusal == nil {
		next.pending, next.refusal = p.send(ctx, next)
	}
	p.noteOutcome(next, next.refusal != nil)
	next.messages = nil
	next.charge.Release()
	p.sent = append(p.sent, next)
}

// checkNumber lets through only the put that follows the last, or the first of a later epoch.
func (p *producer) checkNumber(next *put) error {
	switch {
	case p.nextSeq == 0 || next.epoch > p.epoch:
		p.closeInner()
		p.epoch, p.failed = next.epoch, false
	case p.failed || next.epoch < p.epoch:
		return errBehindFailure
	case next.seq != p.nextSeq:
		return door.Refuse(door.CodeInvalid, `the producer's next "seq" is %d, not %d`, p.nextSeq, next.seq)
	}
	p.nextSeq = next.seq + 1
	return nil
}

func (p *producer) noteOutcome(of *put, failed bool) {
	p.failed = p.failed || failed && of.epoch == p.epoch
}

func (p *producer) send(ctx context.Context, next *put) (none driver.PendingBatch, err error) {
	patience := brokerPatience
	if p.numbered() {
		patience = wire.PutDeadline
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	// Its queue may have been removed while it was idle. A fresh producer then makes that anew.
	if p.inner != nil && len(p.sent) == 0 && p.inner.Err() != nil {
		p.closeInner()
	}
	if p.inner == nil {
		options := p.optionsFrom(next)
		if err := p.countIfNew(next.token, options); err != nil {
			return none, err
		}
		if p.inner, err = next.token.Producer(ctx, p.key.queue, options); err != nil {
			return none, err
		}
	}
	if next.again && p.inner.Mode() == model.Broadcast {
		return none, leaf.Unknown(nil, "the broadcast may have gone out when it was first sent")
	}
	return p.inner.PutBatch(ctx, next.messages, next.compress)
}

// optionsFrom gives a client's own numbers an ID that is the same at every server, and that no other owner can have.
func (p *producer) optionsFrom(first *put) driver.ProducerOptions {
	if !p.numbered() {
		return driver.ProducerOptions{NoFlush: true}
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %d", p.conn.user.owner, p.key.name, first.epoch/lineageEpochs))
	id, _ := wire.ProducerID{binary.LittleEndian.Uint64(sum[:]), binary.LittleEndian.Uint64(sum[8:])}.Lineage()
	id[1] += first.epoch % lineageEpochs
	return driver.ProducerOptions{NoFlush: true, StopAtFailure: true, ID: id, FirstSeq: first.seq}
}

// countIfNew holds an end user to its limit, if the partition may have one more producer to remember. Only a first put can make it so.
func (p *producer) countIfNew(token *door.Token, options driver.ProducerOptions) error {
	lineage, _ := options.ID.Lineage()
	if !token.IsEndUser() || p.numbered() && (options.FirstSeq > 1 || lineage == p.counted) {
		return nil
	}
	err := p.conn.door.newProducers.admit(token.Owner())
	if err == nil {
		p.counted = lineage
	}
	return err
}

func (p *producer) answerOldest() {
	oldest := p.sent[0]
	p.sent = slices.Delete(p.sent, 0, 1)
	frame, failed := oldest.answer()
	p.noteOutcome(oldest, failed)
	p.conn.send(frame)
	p.conn.door.unansweredPuts.Add(-1)
	// A client that does not read its answers is taken no more puts from.
	p.conn.out.awaitRoom(p.conn.life)
}
