package admin

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/stream"
)

// maxNamedDelays bounds the subscribers that "why" names for delaying writers. The tree has more.
const maxNamedDelays = 5

// ownDelays describes a hop's delays. To its parent a relay stands for all the readers below it, so it is left out
// if one of those is to blame.
func ownDelays(delays []stream.Delay, children []client.Hop) (own []client.Delay) {
	for _, delay := range delays {
		passedOn := func(child client.Hop) bool { return child.Name == delay.Holder && len(delaysIn(child)) > 0 }
		if delay.IsClient || delay.Lost || !slices.ContainsFunc(children, passedOn) {
			own = append(own, client.Delay{Name: delay.Holder, Server: !delay.IsClient, Unapplied: delay.Unapplied, Lost: delay.Lost, Ago: delay.Ago})
		}
	}
	return own
}

// placedDelay is a delay, with the name of the hop that has seen it.
type placedDelay struct {
	client.Delay
	via string
}

// delaysIn lists those at and below a hop.
func delaysIn(hop client.Hop) (all []placedDelay) {
	for _, delay := range hop.Delays {
		all = append(all, placedDelay{delay, hop.Name})
	}
	for _, child := range hop.Children {
		all = append(all, delaysIn(child)...)
	}
	return all
}

// readerCauses says who delays the writers of a stream or a state queue, and who is behind. It finds nothing in another mode's tree.
func readerCauses(queue model.Queue, tree client.Hop) (causes []client.Cause) {
	delays := delaysIn(tree)
	slices.SortStableFunc(delays, func(a, b placedDelay) int { return cmp.Compare(a.Ago, b.Ago) })
	for _, delay := range delays[:min(len(delays), maxNamedDelays)] {
		causes = append(causes, delay.cause(queue, tree.Consumers()))
	}
	behind := slices.DeleteFunc(tree.Consumers(), func(c client.ConsumerInfo) bool { return c.Behind == 0 })
	if len(behind) > 0 {
		causes = append(causes, behindCause(queue, behind))
	}
	return causes
}

func (d placedDelay) cause(queue model.Queue, subscribers []client.ConsumerInfo) client.Cause {
	who := "the coherent subscriber " + d.Name
	if d.Server {
		who = "a coherent subscriber behind " + d.Name
	}
	fault, remedy := "has not applied them", "make it apply messages sooner, or stop it from being coherent"
	// A delay names only the client, so a kick could end the wrong one of several subscribers.
	suspects := slices.DeleteFunc(subscribers, func(c client.ConsumerInfo) bool { return !c.Coherent || c.Client != d.Name || c.Via != d.via })
	if len(suspects) == 1 {
		remedy += "; if it is stuck, " + kickSubscriber(suspects[0])
	} else {
		remedy += "; " + quoted("consumer ls", "", queue.Name) + " lists the subscribers"
	}
	if d.Lost {
		fault, remedy = "was cut off before it applied them", "unless it was kicked, find out why it lost its connection: a subscriber that closes delays nobody"
	}
	effect := "so writers wait for it, at most until its lease runs out"
	if d.Ago > 0 {
		effect = fmt.Sprintf("so writers had to wait until its lease ran out, %s ago", roughly(d.Ago))
		remedy += "; that wait is over, and stays listed for a minute"
	}
	return client.Cause{Cause: client.CauseDelaysWriters, Messages: int(d.Unapplied), Remedy: remedy,
		Detail: fmt.Sprintf("%s (via %s) %s, %s", who, d.via, fault, effect)}
}

func behindCause(queue model.Queue, behind []client.ConsumerInfo) client.Cause {
	last := slices.MaxFunc(behind, func(a, b client.ConsumerInfo) int { return cmp.Compare(a.Behind, b.Behind) })
	doing := "is catching up"
	if last.Full {
		doing = "has not taken what it was already sent"
	}
	detail := fmt.Sprintf("the subscriber %s (ID %s, via %s) is that far from the end, and %s", last.Client, last.ID, last.Via, doing)
	subscribers := 0
	for _, c := range behind {
		subscribers += c.Consumers
	}
	if subscribers > 1 {
		detail += fmt.Sprintf("; %s subscribers are behind in all", humanize.Comma(int64(subscribers)))
	}
	var more []string
	if queue.Domain.Retain > 0 {
		more = append(more, doubled("retain", queue.Domain.Retain))
	}
	if queue.Domain.RetainBytes > 0 {
		more = append(more, doubled("retain-bytes", queue.Domain.RetainBytes))
	}
	remedy := "it slows no other subscriber, and gets a gap only if its place is discarded: make it read faster, or give it more time with " +
		applying(&queue.Domain, more...)
	if last.ID != "" {
		remedy += "; if it is stuck, " + kickSubscriber(last)
	}
	return client.Cause{Cause: client.CauseBehind, Messages: int(last.Behind), Detail: detail, Remedy: remedy}
}

// kickSubscriber warns that those of one client which want the same share an ID.
func kickSubscriber(c client.ConsumerInfo) string {
	kick := quoted("consumer kick", "", c.ID)
	if c.Consumers > 1 {
		return fmt.Sprintf("%s ends all the %s subscribers that share its ID", kick, humanize.Comma(int64(c.Consumers)))
	}
	return kick + " ends it"
}
