package driver

import (
	"context"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// Census makes one of the calls about the queue's subscribers in the whole tree. The query need not name the queue.
// The token is that of whoever asks, if the connection acts for others. Census blocks until ctx ends, or until the primary
// answers and expects no more subscribers back from a failure.
func (r *Multiplexer) Census(ctx context.Context, method, token string, query wire.CensusQuery) (wire.Census, error) {
	for {
		census, err := r.askPrimary(ctx, method, token, query)
		if err != nil || census.Wait == 0 {
			return census, err
		}
		select {
		case <-time.After(census.Wait):
		case <-ctx.Done():
			return wire.Census{}, leaf.Unreachable(ctx.Err(), "the subscribers of %s are still reconnecting", r.attachment.name)
		}
	}
}

func (r *Multiplexer) askPrimary(ctx context.Context, method, token string, query wire.CensusQuery) (census wire.Census, err error) {
	a := r.attachment
	a.mu.Lock()
	query.Queue = a.name
	query.ID = a.core.Queue().ID
	query.Partition = a.core.Queue().Partition
	err = r.failure()
	a.mu.Unlock()
	if err != nil {
		return census, err
	}
	answer, err := a.conn.Exchange(ctx, wire.Call{Method: method, Token: token, Body: wire.RecordAsBody(&query)})
	if leaf.CodeOf(err) == model.CodeVersion {
		return census, leaf.Refusal(model.CodeConflict, "subscribers cannot be counted until every node is upgraded: %v", err)
	}
	if err != nil {
		return census, err
	}
	decoder := wire.NewDecoder(answer)
	wire.DecodeRecord(decoder, &census)
	if decoder.Err() != nil {
		return wire.Census{}, Unreadable(method, decoder.Err())
	}
	return census, nil
}
