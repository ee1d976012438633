package admin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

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
		causes = append(causes, delay.cause(tree.Consumers()))
	}
	behind := slices.DeleteFunc(tree.Consumers(), func(c client.ConsumerInfo) bool { return c.Behind == 0 })
	if len(behind) > 0 {
		causes = append(causes, behindCause(queue, behind))
	}
	return causes
}

func (d placedDelay) cause(subscribers []client.ConsumerInfo) client.Cause {
	who := "the coherent subscriber " + d.Name
	if d.Server {
		who = "a coherent subscriber behind " + d.Name
	}
	fault, remedy := "has not applied them", "make it apply messages sooner, or stop it from being coherent"
	isCulprit := func(c client.ConsumerInfo) bool { return c.Coherent && c.Client == d.Name && c.Via == d.via }
	if at := slices.IndexFunc(subscribers, isCulprit); at >= 0 {
		remedy += "; if it is stuck, " + quoted("consumer kick", subscribers[at].ID) + " ends it"
	}
	if d.Lost {
		fault, remedy = "was cut off before it applied them", "find out why it lost its connection: a subscriber that closes delays nobody"
	}
	effect := "so writers wait for it, at most until its lease runs out"
	if d.Ago > 0 {
		effect = fmt.Sprintf("so writers had to wait until its lease ran out, %s ago", roughly(d.Ago))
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
	remedy := "it slows no other subscriber, and gets a gap only if its place is discarded: make it read faster, or keep more, as with"
	if domain := &queue.Domain; domain.Retain > 0 {
		remedy += " " + commandFor(domain, "retain", doubled(domain.Retain))
	}
	if domain := &queue.Domain; domain.RetainBytes > 0 {
		remedy += " " + commandFor(domain, "retain-bytes", 2*domain.RetainBytes)
	}
	if last.ID != "" {
		remedy += "; if it is stuck, " + quoted("consumer kick", last.ID) + " ends it"
	}
	return client.Cause{Cause: client.CauseBehind, Messages: int(last.Behind), Detail: detail, Remedy: strings.ReplaceAll(remedy, `" "`, `" and "`)}
}
