package ws

import (
	"slices"
	"sort"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
)

const (
	// creditEvery is how much of a stream is sent between two grants of credit.
	creditEvery = driver.PushWindow / 4
	// maxUnapplied bounds what is remembered for a coherent client that is behind. Later frames then count as applied together.
	maxUnapplied = 256
)

// pacing gives the subscriber of a stream or of state its credit: when the client says that it has applied a frame
// or, if it says nothing, when the socket has taken that frame. The listener's mutex guards it.
type pacing struct {
	// credited is the cost up to the last frame that gives credit.
	credited int64
	// lastSeq is the last that was sent, and appliedSeq the last that came back. earlierSeq is the last of an earlier subscriber.
	lastSeq, appliedSeq, earlierSeq uint64
	// unapplied has the frames with a seq that the client has yet to name, oldest first.
	unapplied []numberedMark
}

type numberedMark struct {
	seq uint64
	// mark is zero for a frame of an earlier subscriber.
	mark leaf.Mark
}

// restart comes before a new subscriber's first frame.
func (p *pacing) restart() {
	p.credited, p.earlierSeq = 0, p.lastSeq
	for i := range p.unapplied {
		p.unapplied[i].mark = leaf.Mark{}
	}
}

// owesEarlier reports whether the client has yet to apply something that an earlier subscriber gave.
func (p *pacing) owesEarlier() bool { return p.appliedSeq < p.earlierSeq }

// due reports whether the frame that ends at a mark is one that gives credit.
func (p *pacing) due(after leaf.Mark) bool {
	if after.Cost-p.credited < creditEvery {
		return false
	}
	p.credited = after.Cost
	return true
}

// seqOf numbers the frame that ends at a mark, or returns 0 if the client need not say when it has applied that.
func (l *listener) seqOf(after leaf.Mark) uint64 {
	p := &l.pacing
	if !l.paced || after.Items == 0 || !l.coherent && !p.due(after) {
		return 0
	}
	if len(p.unapplied) == maxUnapplied {
		p.unapplied = p.unapplied[:maxUnapplied-1]
	}
	p.lastSeq++
	p.unapplied = append(p.unapplied, numberedMark{p.lastSeq, after})
	return p.lastSeq
}

// creditWhenWritten follows the frame that ends at a mark.
func (l *listener) creditWhenWritten(after leaf.Mark) {
	if subscriber := l.subscriber; !l.paced && subscriber != nil && l.pacing.due(after) {
		l.conn.out.whenWritten(func() { subscriber.Applied(after) })
	}
}

func (c *conn) applied(r *request) error {
	r.need("id", "seq")
	seq := uint64(r.integer("seq", 1, maxID))
	if err := r.check(); err != nil {
		return err
	}
	l, ok := c.subscription(r.id).(*listener)
	if !ok {
		return nil
	}
	subscriber, mark, progress := l.takeApplied(seq)
	if progress {
		c.refund()
	}
	switch {
	case subscriber == nil || mark.Items == 0:
	case c.out.waiting() > fullOutbox:
		// The client's word alone must not bring it more than it reads.
		c.out.whenWritten(func() { subscriber.Applied(mark) })
	default:
		subscriber.Applied(mark)
	}
	return nil
}

// takeApplied forgets the frames up to seq, and returns the mark after them.
func (l *listener) takeApplied(seq uint64) (_ *driver.PushSubscriber, mark leaf.Mark, progress bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := &l.pacing
	count := sort.Search(len(p.unapplied), func(i int) bool { return p.unapplied[i].seq > seq })
	if count > 0 {
		mark = p.unapplied[count-1].mark
		p.unapplied = slices.Delete(p.unapplied, 0, count)
	}
	progress = seq > p.appliedSeq && seq <= p.lastSeq
	if progress {
		p.appliedSeq = seq
		l.answerLease()
	}
	return l.subscriber, mark, progress
}
