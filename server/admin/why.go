package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/rpc"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/primary"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/server/loop"
)

// appFacts is what the primary knows of an app. Who holds what is known only further down.
type appFacts struct {
	primary.Explanation
	id      replica.AppID
	why     client.AppWhy
	expired uint64
	maxLag  time.Duration
	// canSelect is false until every node has been upgraded to a release that can change single messages.
	canSelect bool
	// firstScheduled is the scheduled message that is due first, at firstDue.
	firstScheduled, firstDead uint64
	firstDue                  time.Time
}

func (s treeService) why(ctx context.Context, named wire.Named) (client.Why, error) {
	queue, err := s.findQueueAnyhow(ctx, named.Name)
	if err != nil {
		return client.Why{}, err
	}
	why, err := rpc.Ask[client.Why](ctx, s.Calls.PrimaryOf(queue.Partition), methodWhy, queue)
	voters, down := s.votersOf(queue.Partition)
	switch {
	case err != nil && 2*len(down) >= voters && len(down) > 0:
		return client.Why{Queue: queue.Name, Apps: []client.AppWhy{}, Causes: []client.Cause{{Cause: client.CauseNoMajority,
			Detail: fmt.Sprintf("the queue has stopped, because %d of its %d copies cannot be reached: %s", len(down), voters, strings.Join(down, ", ")),
			Remedy: "start those nodes, each with \"ramify serve --data DIR\" and its own directory, or mend the network to them; " +
				"if they are gone for good, stop a survivor, run \"ramify recover --data DIR --yes\" on it, and start it again: " +
				"it is then a cluster of one, and may lack the latest messages"}}}, nil
	case err == nil && queue.Domain.ConfirmAll && len(down) > 0:
		why.Causes = append(why.Causes, client.Cause{Cause: client.CauseCopyDown,
			Detail: "puts get no receipt, because the domain confirms on all copies and this cannot be reached: " + strings.Join(down, ", "),
			Remedy: "start it, or settle for receipts from a majority of the copies, with " + applying(&queue.Domain, "--confirm quorum")})
	}
	return why, err
}

// findQueueAnyhow falls back on this node's copy of the topology when that has no majority either.
func (s treeService) findQueueAnyhow(ctx context.Context, name string) (model.Queue, error) {
	queue, err := s.Calls.FindQueue(ctx, name)
	if err != nil && !model.Final(err) {
		name, _, _ = model.ParseQueueName(name)
		if own, known := s.Calls.KnownQueue(name); known {
			return own, nil
		}
	}
	return queue, err
}

// votersOf counts a partition's voters, and names those to which this node has no link.
func (s treeService) votersOf(id model.PartitionID) (voters int, down []string) {
	view := s.proc.View()
	partition, _ := view.Partition(id)
	for _, voter := range partition.Voters {
		if node := voter.Node(); !s.Calls.Reaches(node) {
			down = append(down, nodeName(view, node))
		}
	}
	return len(partition.Voters), down
}

func (s treeService) whyHere(ctx context.Context, queue model.Queue) (client.Why, error) {
	if err := s.Loops.ConfirmPrimary(ctx, queue.Partition); err != nil {
		return client.Why{}, err
	}
	why := client.Why{Queue: queue.Name, Primary: s.proc.Self.Name, Apps: []client.AppWhy{}, Causes: []client.Cause{}}
	var apps []appFacts
	var full *fullQueue
	for after, more := replica.AppID(0), true; more; {
		err := s.Loops.LookInPrimary(ctx, queue.Partition, func(p *loop.Partition) {
			facts := factsAfter(p.Primary(), queue.ID, after)
			apps = append(apps, facts...)
			more = len(facts) == explainedInTurn
			if more {
				after = facts[len(facts)-1].id
			} else {
				why.Causes, full = queueCauses(p, queue), findFull(p.Primary(), queue.ID)
			}
		})
		if err != nil {
			return client.Why{}, err
		}
	}
	if full != nil {
		why.Causes = slices.Insert(why.Causes, 0, s.fullCause(ctx, *full))
	}
	byApp := map[string][]client.ConsumerInfo{}
	if queue.Domain.Mode.Followed() || slices.ContainsFunc(apps, func(app appFacts) bool { return app.why.Lag > 0 }) {
		// The nodes' patience with each other must also cover the rest of this call.
		tree, err := s.describe(ctx, describeRequest{Queue: queue, Patience: treePatience * 2 / 3})
		if err != nil {
			return client.Why{}, err
		}
		why.Causes = append(why.Causes, readerCauses(queue, tree)...)
		for _, consumer := range tree.Consumers() {
			if app := cmp.Or(consumer.App, model.DefaultApp); !consumer.Dead {
				byApp[app] = append(byApp[app], consumer)
			}
		}
	}
	for _, app := range apps {
		why.Apps = append(why.Apps, diagnosis{queue, app, byApp[app.why.Name]}.conclude())
	}
	slices.SortFunc(why.Apps, func(a, b client.AppWhy) int { return cmp.Compare(a.Name, b.Name) })
	return why, nil
}

// findFull returns nil unless the queue refuses puts.
func findFull(p *primary.Partition, id model.QueueID) *fullQueue {
	state := p.State().Queue(id)
	if state == nil || state.Domain.Mode == model.Broadcast {
		return nil
	}
	noRoom := p.NoRoom(state)
	if noRoom == nil {
		return nil
	}
	return &fullQueue{queue: state.Queue, noRoom: noRoom, messages: state.BacklogMessages(), bytes: state.BacklogBytes()}
}

func (s treeService) fullCause(ctx context.Context, full fullQueue) client.Cause {
	if full.noRoom.Limit == replica.WholeDomainLimit {
		full.domainBytes = s.Controller.DomainBytes(ctx, full.queue.Domain.Name)
	}
	problem, _ := full.noRoom.Advice()
	return client.Cause{Cause: client.CauseFull, Detail: "puts are refused: " + problem, Remedy: full.remedy()}
}

// queueCauses lists the other causes that concern the whole queue, and not one app.
func queueCauses(p *loop.Partition, queue model.Queue) []client.Cause {
	causes := []client.Cause{}
	state := p.Primary().State().Queue(queue.ID)
	if queue.Domain.Mode == model.Broadcast && p.Consumers(queue.ID) == 0 {
		return append(causes, client.Cause{Cause: client.CauseNoConsumer, Detail: "it has no subscriber, so what is put goes to nobody",
			Remedy: "start one, such as " + quoted("get", "", queue.Name)})
	}
	if state == nil || !queue.Domain.Mode.Acked() {
		return causes
	}
	if kept := state.KeptMessages(); len(state.Apps) == 0 && kept > 0 {
		causes = append(causes, client.Cause{Cause: client.CauseNoConsumer, Messages: int(kept), Detail: "the queue has no app, and keeps its messages for the first",
			Remedy: "start a consumer with the name of your app, such as " + quoted("get", "--app first", queue.Name) + usesUp +
				"; the queue then holds every later message for that app too, until the app is removed"})
	}
	if len(state.Apps) == 0 && state.Expired > 0 {
		causes = append(causes, client.Cause{Cause: client.CauseExpired, Messages: int(state.Expired),
			Detail: "they outlived the domain's --ttl while the queue had no app", Remedy: keepLonger(state.Queue, "", 0)})
	}
	return causes
}

// explainedInTurn is how many apps a diagnosis looks at in one turn of the loop.
const explainedInTurn = 256

func factsAfter(p *primary.Partition, queue model.QueueID, after replica.AppID) (apps []appFacts) {
	state := p.State().Queue(queue)
	if state == nil {
		return nil
	}
	for _, app := range state.Apps {
		if app.ID <= after || len(apps) == explainedInTurn {
			continue
		}
		apps = append(apps, factsOf(p, state, app))
	}
	return apps
}

func factsOf(p *primary.Partition, queue *replica.Queue, app *replica.App) appFacts {
	facts := appFacts{Explanation: p.Explain(queue.ID, app), id: app.ID, expired: app.Expired, maxLag: app.MaxLag, canSelect: p.State().Level() >= model.Level5,
		why: client.AppWhy{Name: app.Name, Lag: app.Unsettled().Len(), Scheduled: app.Scheduled().Len(), Dead: app.Dead.Len()}}
	if facts.why.Lag > 0 {
		offset := app.Unsettled().Min()
		facts.why.Oldest = &client.OldestMessage{Offset: offset, Age: p.Age(queue, app, offset, primary.NoPacks), Attempt: int(app.Retry(offset).Failures) + 1}
	}
	if facts.why.Scheduled > 0 {
		facts.firstScheduled, facts.firstDue = p.FirstScheduled(queue, app)
	}
	facts.firstDead, _ = app.Dead.Next(0)
	return facts
}
