package admin

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/primary"
	"github.com/ramify-mq/ramify/replica"
)

// An app counts as abandoned when it has no consumer and a message that is so old.
const abandonedAfter = 5 * time.Minute

type abandonedApp struct {
	queue, app string
	mode       model.Mode
	lag        int
	age        time.Duration
}

func mostLagFirst(a, b abandonedApp) int {
	return cmp.Or(cmp.Compare(b.lag, a.lag), cmp.Compare(a.queue, b.queue), cmp.Compare(a.app, b.app))
}

// findAbandoned warns of a partition's worst abandoned apps, and counts the others. It finds none once this node is not the primary.
func (s *healthService) findAbandoned(ctx context.Context, id model.PartitionID) (warnings []partitionWarning, unnamed int) {
	var found []abandonedApp
	visit := func(p *primary.Partition, q *replica.Queue) {
		for _, app := range q.Apps {
			if app.Unsettled().Empty() || p.Attended(q.ID, app) {
				continue
			}
			if age := p.AppAge(q, app, primary.NoPacks); age >= abandonedAfter {
				found = append(found, abandonedApp{q.Name, app.Name, q.Domain.Mode, app.Unsettled().Len(), age})
			}
		}
	}
	total, worst := 0, leaders[abandonedApp]{limit: maxNamed, compare: mostLagFirst}
	choose := func() {
		total += len(found)
		worst.add(found...)
		found = found[:0]
	}
	if s.walkQueues(ctx, id, visit, choose) != nil {
		return nil, 0
	}
	for _, app := range worst.sorted() {
		warnings = append(warnings, partitionWarning{app.warning(), app.lag})
	}
	return warnings, total - len(warnings)
}

func (a abandonedApp) warning() client.Warning {
	remedy := "start a consumer, or drop its messages with " + quoted("queue purge", "--yes", a.queue)
	if a.mode == model.Fanout {
		remedy = fmt.Sprintf("start a consumer, bound it with %s, or drop it and its messages with %s",
			quoted("app add", "--max-lag 24h", a.queue, a.app), quoted("app rm", "--yes", a.queue, a.app))
	}
	return client.Warning{Kind: client.WarnAbandonedApp, Queue: a.queue, Remedy: remedy, Detail: fmt.Sprintf(
		"app %s of %s has no consumer, and a lag of %s whose oldest message is %s old", a.app, a.queue, humanize.Comma(int64(a.lag)), roughly(a.age))}
}

// abandonedWarnings names the worst abandoned apps of all partitions, and sums up the others.
func abandonedWarnings(groups []groupStatus) []client.Warning {
	total, worst := 0, leaders[partitionWarning]{limit: maxNamed, compare: func(a, b partitionWarning) int {
		return cmp.Or(cmp.Compare(b.Lag, a.Lag), cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Detail, b.Detail))
	}}
	for _, group := range groups {
		total += group.UnnamedAbandoned
		for _, warning := range group.Warnings {
			if warning.Kind == client.WarnAbandonedApp {
				total++
				worst.add(warning)
			}
		}
	}
	var named []client.Warning
	for _, warning := range worst.sorted() {
		named = append(named, warning.Warning)
	}
	return sumUp(named, total, "apps with no consumer and a message that is over 5 minutes old",
		"run \"ramify queue ls --sort age\" to list their queues, and \"ramify why QUEUE\" for each remedy")
}
