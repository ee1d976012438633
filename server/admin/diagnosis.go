package admin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
)

// maxNamedFilters bounds the consumers' filters that an answer spells out.
const maxNamedFilters = 3

// The consumers of a server's doors appear as one client, whose name lists the doors.
const (
	// HTTPClient is the HTTP door's part of that name.
	HTTPClient    = "http"
	DoorSeparator = "+"
)

// mayPoll reports whether a consumer may be an HTTP worker, which has no room between its polls.
func mayPoll(c client.ConsumerInfo) bool {
	return slices.Contains(strings.Split(c.Client, DoorSeparator), HTTPClient)
}

// diagnosis puts into words why one app's messages wait, and what to do about it.
type diagnosis struct {
	queue model.Queue
	appFacts
	consumers []client.ConsumerInfo
}

func (g diagnosis) conclude() client.AppWhy {
	why := g.why
	why.Causes = []client.Cause{}
	if why.Oldest != nil {
		why.Oldest.Holder = g.holderOf(why.Oldest.Offset)
	}
	add := func(cause string, messages int, word func() (detail, remedy string)) {
		if messages > 0 {
			detail, remedy := word()
			why.Causes = append(why.Causes, client.Cause{Cause: cause, Messages: messages, Detail: detail, Remedy: remedy})
		}
	}
	add(client.CauseNoConsumer, g.Unattended, g.noConsumer)
	add(client.CauseNoMatch, g.Unmatched, g.noMatch)
	if g.nobodyAsks() {
		add(client.CauseNotAsking, g.NoRoom, g.notAsking)
	} else {
		add(client.CauseWindowsFull, g.NoRoom, g.windowsFull)
	}
	add(client.CauseKeyBlocked, g.Blocked+g.BeyondLookAhead, g.keyBlocked)
	add(client.CauseDelayed, g.Delayed, func() (string, string) {
		return "they were released, and the first comes again in " + roughly(g.NextDue),
			fmt.Sprintf("wait, and mend what makes consumers release them; %s shows them", g.command("peek", "--from %d", why.Oldest.Offset))
	})
	add(client.CauseHandover, g.Handover, func() (string, string) {
		return "the next exclusive consumer starts only when the last has settled what it holds", "wait; " + g.ifStuck()
	})
	add(client.CauseReconnecting, g.Awaiting, func() (string, string) {
		return "they are kept for consumers that were cut off, and are probably on their way back", "wait: this lasts 5 s at most"
	})
	add(client.CauseReading, g.Unread, func() (string, string) {
		return "the primary is reading them, from disk or for a filter", "wait"
	})
	add(client.CauseHeld, g.Held, func() (string, string) {
		return "consumers hold them, and have not settled them yet", "wait; " + g.ifStuck()
	})
	add(client.CauseDead, why.Dead, func() (string, string) {
		return "they were rejected, or ran out of attempts",
			fmt.Sprintf("%s says why, and %s tries them again", g.command("peek", "%s", g.appFlag("--dead --json")), g.command("queue redrive", "%s", g.appFlag("")))
	})
	add(client.CauseExpired, int(g.expired), g.tooOld)
	return why
}

// command quotes a command line about the queue. It is safe to paste into a shell, since it has only names and numbers.
func (g diagnosis) command(verb, format string, args ...any) string {
	return `"` + strings.TrimSpace(fmt.Sprintf("ramify %s %s ", verb, g.queue.Name)+fmt.Sprintf(format, args...)) + `"`
}

func (g diagnosis) appFlag(others string) string {
	if g.queue.Domain.Mode != model.Fanout {
		return others
	}
	return strings.TrimSpace("--app " + g.why.Name + " " + others)
}

func (g diagnosis) noConsumer() (detail, remedy string) {
	if g.Paused {
		return "every consumer is paused", "resume one, or start another, such as " + g.command("get", "%s", g.appFlag(""))
	}
	remedy = "start one, such as " + g.command("get", "%s", g.appFlag(""))
	if g.queue.Domain.Mode == model.Fanout {
		remedy += "; if the app is abandoned, run " + g.command("app rm", "%s", g.why.Name)
	}
	return "no consumer is attached", remedy
}

// nobodyAsks reports whether the consumers without room lack it for another reason than their windows.
func (g diagnosis) nobodyAsks() bool {
	full := slices.DeleteFunc(slices.Clone(g.consumers), func(c client.ConsumerInfo) bool { return !c.Full })
	return len(full) > 0 && !slices.ContainsFunc(full, func(c client.ConsumerInfo) bool { return c.Held > 0 && !mayPoll(c) })
}

func (g diagnosis) notAsking() (detail, remedy string) {
	detail = "the consumers that may have them ask for none just now, as an HTTP client does between polls"
	remedy = "poll more often or with a higher max, or start another consumer of the same priority"
	if slices.ContainsFunc(g.consumers, func(c client.ConsumerInfo) bool { return c.Full && c.Held > 0 }) {
		detail += ", or a WebSocket client whose window is full"
		remedy += "; over WebSocket, raise the window; " + g.ifStuck()
	}
	return detail, remedy
}

func (g diagnosis) windowsFull() (detail, remedy string) {
	if g.queue.Domain.Exclusive {
		return "the active consumer holds a full window", "raise its --window; " + g.ifStuck()
	}
	return "every consumer that may have them holds a full window", "add consumers of the same priority, or raise --window; " + g.ifStuck()
}

func (g diagnosis) tooOld() (detail, remedy string) {
	limit := "the domain's --ttl"
	if ttl := g.queue.Domain.TTL; g.maxLag > 0 && (ttl == 0 || g.maxLag < ttl) {
		limit = "the app's --max-lag"
	}
	return "since the app was registered, they have expired before it settled them", "consume sooner, or raise " + limit
}

func (g diagnosis) noMatch() (detail, remedy string) {
	var wants []string
	for _, c := range g.consumers {
		want := c.Filter
		if c.Topic != "" {
			want = strings.TrimSuffix("topic "+c.Topic+" and "+c.Filter, " and ")
		}
		want = fmt.Sprintf("%.200s", want)
		if want != "" && len(wants) < maxNamedFilters && !slices.Contains(wants, want) {
			wants = append(wants, want)
		}
	}
	detail, remedy = "no consumer's filter matches them", "widen a filter, or start a consumer without one, such as "+g.command("get", "%s", g.appFlag(""))
	if g.queue.Domain.Exclusive {
		detail, remedy = "the active consumer's filter does not match them", "widen it, or let a consumer without one take over, by a higher --priority"
	}
	if len(wants) > 0 {
		detail += " (" + strings.Join(wants, "; ") + ")"
	}
	return detail, remedy
}

func (g diagnosis) keyBlocked() (detail, remedy string) {
	if g.Blocked == 0 {
		return "they are beyond the 100,000 unsettled messages that an ordered domain looks ahead", "settle the messages before them"
	}
	detail = fmt.Sprintf("each is behind an unsettled message of its key, the oldest behind offset %d", g.Blocker)
	if g.BlockerKey != "" {
		detail += fmt.Sprintf(" (key %.100q)", g.BlockerKey)
	}
	remedy = fmt.Sprintf("have that one acked or rejected; %s shows it", g.command("peek", "--from %d -n 1", g.Blocker))
	if holder := g.holderOf(g.Blocker); holder != nil && holder.ID != "" {
		remedy += fmt.Sprintf(", and \"ramify consumer kick %s\" takes it from %s", holder.ID, holder.Client)
	}
	return detail, remedy
}

// holderOf finds a message's holder if it is the oldest that this one holds, as an app's oldest of all must be.
func (g diagnosis) holderOf(offset uint64) *client.ConsumerInfo {
	if at := slices.IndexFunc(g.consumers, func(c client.ConsumerInfo) bool { return c.Oldest != nil && *c.Oldest == offset }); at >= 0 {
		return &g.consumers[at]
	}
	return nil
}

func (g diagnosis) ifStuck() string {
	holders := slices.DeleteFunc(slices.Clone(g.consumers), func(c client.ConsumerInfo) bool { return c.Oldest == nil || c.ID == "" })
	if len(holders) == 0 {
		return g.command("consumer ls", "") + " shows who holds what"
	}
	longest := slices.MinFunc(holders, func(a, b client.ConsumerInfo) int { return cmp.Compare(*a.Oldest, *b.Oldest) })
	return fmt.Sprintf("if %s is stuck, \"ramify consumer kick %s\" gives its messages to others", longest.Client, longest.ID)
}

func roughly(d time.Duration) string { return max(d, time.Second).Round(time.Second).String() }
