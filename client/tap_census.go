package client

import (
	"context"
	"errors"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

func (t *tap) Census(ctx context.Context, method string, query wire.CensusQuery) (wire.Census, error) {
	for {
		census, err := t.askPrimary(ctx, method, query)
		if err != nil || census.Wait == 0 {
			return census, err
		}
		select {
		case <-time.After(census.Wait):
		case <-ctx.Done():
			return wire.Census{}, unreachable(ctx.Err(), "the subscribers of %s are still reconnecting", t.attachment.name)
		}
	}
}

func (t *tap) askPrimary(ctx context.Context, method string, query wire.CensusQuery) (census wire.Census, err error) {
	a := t.attachment
	a.mu.Lock()
	query.Queue, query.ID, query.Partition = a.name, a.queue.ID, a.queue.Partition
	err = t.failure()
	a.mu.Unlock()
	if err != nil {
		return census, err
	}
	answer, err := a.client.exchange(ctx, method, wire.RecordAsBody(&query))
	if errors.Is(err, errOtherVersion) {
		return census, refusal(model.CodeConflict, "subscribers cannot be counted until every node is upgraded: %v", err)
	}
	if err != nil {
		return census, err
	}
	decoder := wire.NewDecoder(answer)
	wire.DecodeRecord(decoder, &census)
	if decoder.Err() != nil {
		return wire.Census{}, unreadable(method, decoder.Err())
	}
	return census, nil
}
