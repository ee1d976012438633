package admin

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/ramify-mq/ramify/client"
)

// This file has the parts of an app's remedies that start a consumer or end one.

// consumerAt suggests a consumer of a priority.
func (g diagnosis) consumerAt(priority int64) string {
	flags := ""
	if priority != 0 {
		flags = fmt.Sprint("--priority ", min(max(priority, math.MinInt32), math.MaxInt32))
	}
	return "such as " + g.command("get", flags) + usesUp
}

// priorities returns the lowest and the highest among the consumers that count, or zeros if none does.
func (g diagnosis) priorities(counts func(client.ConsumerInfo) bool) (lowest, highest int64) {
	var all []int64
	for _, c := range g.consumers {
		if counts(c) {
			all = append(all, int64(c.Priority))
		}
	}
	if len(all) == 0 {
		return 0, 0
	}
	return slices.Min(all), slices.Max(all)
}

func isFull(c client.ConsumerInfo) bool     { return c.Full }
func isUnpaused(c client.ConsumerInfo) bool { return c.Consumers > 0 }

// helpingConsumer suggests one that shares the work of those that have no room. In an exclusive domain it must take over.
func (g diagnosis) helpingConsumer() string {
	if g.queue.Domain.Exclusive {
		return g.outrankingConsumer()
	}
	_, highest := g.priorities(isFull)
	return g.consumerAt(highest)
}

func (g diagnosis) outrankingConsumer() string {
	_, highest := g.priorities(isUnpaused)
	return g.consumerAt(highest + 1)
}

// holderOf finds a message's holder if it is the oldest that this one holds, as an app's oldest of all must be.
func (g diagnosis) holderOf(offset uint64) *client.ConsumerInfo {
	if at := slices.IndexFunc(g.consumers, func(c client.ConsumerInfo) bool { return c.Oldest != nil && *c.Oldest == offset }); at >= 0 {
		return &g.consumers[at]
	}
	return nil
}

// hasSuccessor reports whether another consumer would get what this one holds.
func (g diagnosis) hasSuccessor(holder client.ConsumerInfo) bool {
	return slices.ContainsFunc(g.consumers, func(c client.ConsumerInfo) bool {
		wantsThem := (c.Topic == "" || c.Topic == holder.Topic) && (c.Filter == "" || c.Filter == holder.Filter)
		return c.ID != holder.ID && isUnpaused(c) && wantsThem
	})
}

// kick says how to take a consumer's messages from it. That is of no use unless somebody else gets them,
// so it first suggests another consumer, unless there is one or the remedy has already suggested one.
func (g diagnosis) kick(holder client.ConsumerInfo, suggested bool) string {
	remedy := fmt.Sprintf("if %s is stuck, ", holder.Client)
	switch {
	case g.hasSuccessor(holder):
	case suggested:
		remedy += "start that other consumer first, and then "
	default:
		remedy += "restart it, since nobody else can take its messages; or start another consumer, " + g.consumerAt(0) + ", and then "
	}
	return remedy + quoted("consumer kick", "", holder.ID) + " ends it and gives its messages to others"
}

// kickLongestHolder is kick for the consumer that holds the oldest message.
func (g diagnosis) kickLongestHolder(suggested bool) string {
	holders := slices.DeleteFunc(slices.Clone(g.consumers), func(c client.ConsumerInfo) bool { return c.Oldest == nil || c.ID == "" })
	if len(holders) == 0 {
		return quoted("consumer ls", "", g.queue.Name) + " shows who holds what"
	}
	return g.kick(slices.MinFunc(holders, func(a, b client.ConsumerInfo) int { return cmp.Compare(*a.Oldest, *b.Oldest) }), suggested)
}

func (g diagnosis) ifStuck() string { return g.kickLongestHolder(false) }

// ifStillStuck follows the suggestion of another consumer.
func (g diagnosis) ifStillStuck() string { return g.kickLongestHolder(true) }
