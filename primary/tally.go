package primary

import (
	"github.com/ramify-mq/ramify/internal/tally"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/replica"
)

// count adds what an entry did to the traffic counters. It goes by the result, so a resent put or a repeated ack counts once.
func (p *Partition) count(applied *replica.Applied) {
	if queue := p.state.Queue(applied.Queue); applied.Receipt != nil && queue != nil {
		traffic := p.book.Of(queue.Domain.Name)
		if applied.Stored.Len() > 0 {
			traffic.Put += uint64(applied.Stored.Len())
			traffic.PutBytes += uint64(applied.Bytes)
		}
		if applied.Receipt.Outcome == wire.Refused {
			traffic.Refused += uint64(max(applied.Offered-applied.Receipt.Count, 0))
		}
	}
	for i := range applied.Ops {
		if queue := p.state.Queue(applied.Ops[i].Queue); queue != nil {
			countOp(p.book.Of(queue.Domain.Name), &applied.Ops[i])
		}
	}
}

func countOp(traffic *tally.Traffic, op *replica.Op) {
	messages := uint64(op.Offsets.Len() + op.Dead.Len())
	switch op.Kind {
	case replica.OpSettle:
		traffic.Acked += messages
	case replica.OpExpire:
		traffic.Expired += messages
	case replica.OpFail:
		traffic.Dead += uint64(op.Dead.Len())
		switch op.Cause {
		case replica.Released:
			traffic.Released += messages
		case replica.Rejected:
			traffic.Rejected += messages
		case replica.Crashed:
			traffic.Crashed += messages
		}
	}
}
