package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/ramify-mq/ramify/client"
)

// findApplyLosses finds what a shorter --ttl expires, and the history that less retention discards.
func findApplyLosses(ctx context.Context, found *losses, settings client.DomainSettings) error {
	admin := found.client.Admin()
	domains, err := admin.Domains(ctx)
	at := slices.IndexFunc(domains, func(domain client.Domain) bool { return domain.Name == settings.Name })
	if err != nil || at < 0 {
		return err
	}
	was := retention{domains[at].Retain, domains[at].RetainBytes}
	will := was.after(settings)
	expires, discards := tightens(domains[at].TTL, settings.TTL), will.isLessThan(was)
	if !expires && !discards {
		return nil
	}
	queues, err := admin.Queues(ctx)
	if err != nil {
		return err
	}
	for _, queue := range queues {
		switch {
		case found.isFull():
			return nil
		case !strings.HasPrefix(queue.Name, settings.Name+"/"):
			continue
		case queue.Primary == "":
			found.add("perhaps messages of %s, which cannot be reached", queue.Name)
			continue
		}
		if expires && time.Since(queue.OldestTime) > *settings.TTL {
			if err := found.addExpiry(ctx, queue, queue.Apps, *settings.TTL); err != nil {
				return err
			}
		}
		if history := historyOf(queue); discards && history > 0 && will.cuts(queue) {
			found.add("up to %s that %s keeps for replay", counted(history, "settled message"), queue.Name)
		}
	}
	return nil
}

// historyOf is an upper bound on the settled messages that a queue keeps only for replay.
func historyOf(queue client.QueueInfo) int64 {
	if len(queue.Apps) == 0 {
		return 0
	}
	held := 0
	for _, app := range queue.Apps {
		held = max(held, app.Lag+app.Dead)
	}
	return queue.Messages - int64(held)
}

// retention is a domain's --retain and --retain-bytes. One that is 0 is no limit, but with both 0 nothing is kept.
type retention struct {
	age   time.Duration
	bytes int64
}

func (r retention) isOff() bool { return r == retention{} }

func (r retention) after(settings client.DomainSettings) retention {
	if settings.Retain != nil {
		r.age = *settings.Retain
		if r.age == 0 {
			r.bytes = 0
		}
	}
	if settings.RetainBytes != nil {
		r.bytes = *settings.RetainBytes
	}
	return r
}

func (r retention) isLessThan(was retention) bool {
	return !was.isOff() && (r.isOff() || tightens(was.age, &r.age) || tightens(was.bytes, &r.bytes))
}

// cuts reports whether a queue may have more history than this allows.
func (r retention) cuts(queue client.QueueInfo) bool {
	return r.isOff() || r.age > 0 && time.Since(queue.OldestTime) > r.age || r.bytes > 0 && queue.Bytes-queue.BacklogBytes > r.bytes
}
