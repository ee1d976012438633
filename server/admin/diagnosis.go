package admin

import (
	"cmp"
	"fmt"
	"math"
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
	add(client.CauseDelayed, g.Delayed, g.delayed)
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
	add(client.CauseScheduled, why.Scheduled, g.scheduled)
	add(client.CauseDead, why.Dead, func() (string, string) {
		return "they were rejected, or ran out of attempts", fmt.Sprintf("%s says why; %s tries the first again, and %s all",
			g.command("peek", "--dead --json"), g.command("queue redrive", offsetFlag(g.firstDead)), g.command("queue redrive", ""))
	})
	add(client.CauseExpired, int(g.expired), func() (string, string) {
		return "since the app was registered, they have expired before it settled them", keepLonger(g.queue, g.why.Name, g.maxLag)
	})
	return why
}

// command quotes a command line about the app.
func (g diagnosis) command(verb, flags string) string {
	if g.queue.Domain.Mode == model.Fanout {
		flags = "--app " + g.why.Name + " " + flags
	}
	return quoted(verb, g.queue.Name, flags)
}

func offsetFlag(offset uint64) string { return fmt.Sprint("--offset ", offset) }

// anotherConsumer is the command of one that shares the work with those of the highest priority.
// In an exclusive domain it takes over from them.
func (g diagnosis) anotherConsumer() string {
	priority := 0
	if len(g.consumers) > 0 {
		priority = slices.MaxFunc(g.consumers, func(a, b client.ConsumerInfo) int { return cmp.Compare(a.Priority, b.Priority) }).Priority
	}
	if g.queue.Domain.Exclusive {
		priority = min(priority+1, math.MaxInt32)
	}
	if priority == 0 {
		return g.command("get", "")
	}
	return g.command("get", fmt.Sprint("--priority ", priority))
}

func (g diagnosis) noConsumer() (detail, remedy string) {
	if g.Paused {
		return "every consumer is paused", "resume one, or start another, such as " + g.anotherConsumer()
	}
	remedy = "start one, such as " + g.command("get", "")
	if domain := &g.queue.Domain; domain.Mode == model.Fanout && !slices.Contains(domain.Apps, g.why.Name) {
		remedy += "; if the app is abandoned, " + quoted("app rm", g.queue.Name, g.why.Name, "--yes") + " drops it with its messages"
	}
	if !g.queue.Domain.Allows(g.why.Name) {
		return "the domain's --apps no longer lists the app, so it can have no consumer", fmt.Sprintf("%s drops it with its messages, and %s allows it again",
			quoted("app rm", g.queue.Name, g.why.Name, "--yes"), quoted("domain apply", g.queue.Domain.Name, "--apps", strings.Join(g.queue.Domain.Apps, ",")+","+g.why.Name))
	}
	return "no consumer is attached", remedy
}

func (g diagnosis) delayed() (detail, remedy string) {
	detail = "they were released, and the first comes again in " + roughly(g.NextDue)
	remedy = fmt.Sprintf("wait, and mend what makes consumers release them; %s shows the oldest, and ",
		g.command("peek", fmt.Sprintf("--from %d -n 1", g.FirstDelayed)))
	// Without an offset, the command would make the scheduled messages due too.
	if g.why.Scheduled > 0 {
		return detail, remedy + g.command("queue retry", offsetFlag(g.FirstDelayed)) + " makes it due now"
	}
	return detail, remedy + g.command("queue retry", "") + " makes all due now"
}

func (g diagnosis) scheduled() (detail, remedy string) {
	return fmt.Sprintf("they were put for later, and offset %d is due at %s", g.firstScheduled, g.firstDue.UTC().Format(time.RFC3339)),
		fmt.Sprintf("wait; %s shows them, and %s makes that one due now", g.command("peek", "--scheduled --json"), g.command("queue retry", offsetFlag(g.firstScheduled)))
}

// nobodyAsks reports whether the consumers without room lack it for another reason than their windows.
func (g diagnosis) nobodyAsks() bool {
	full := slices.DeleteFunc(slices.Clone(g.consumers), func(c client.ConsumerInfo) bool { return !c.Full })
	return len(full) > 0 && !slices.ContainsFunc(full, func(c client.ConsumerInfo) bool { return c.Held > 0 && !mayPoll(c) })
}

func (g diagnosis) notAsking() (detail, remedy string) {
	detail = "the consumers that may have them ask for none just now, as an HTTP client does between polls"
	remedy = "poll more often or with a higher max, or start another consumer, such as " + g.anotherConsumer()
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
	return "every consumer that may have them holds a full window", "raise --window, or add consumers of the same priority, such as " +
		g.anotherConsumer() + "; " + g.ifStuck()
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
	detail, remedy = "no consumer's filter matches them", "widen a filter, or start a consumer without one, such as "+g.command("get", "")
	if g.queue.Domain.Exclusive {
		detail, remedy = "the active consumer's filter does not match them", "widen it, or let a consumer without one take over, such as "+g.anotherConsumer()
	}
	if len(wants) > 0 {
		detail += " (" + strings.Join(wants, "; ") + ")"
	}
	return detail, remedy
}

func (g diagnosis) keyBlocked() (detail, remedy string) {
	if g.Blocked == 0 {
		return "they are beyond the 100,000 unsettled messages that an ordered domain looks ahead",
			"settle the messages before them, for example with another consumer, such as " + g.anotherConsumer()
	}
	detail = fmt.Sprintf("each is behind an unsettled message of its key, the oldest behind offset %d", g.Blocker)
	if g.BlockerKey != "" {
		detail += fmt.Sprintf(" (key %.100q)", g.BlockerKey)
	}
	remedy = g.command("peek", fmt.Sprintf("--from %d -n 1", g.Blocker)) + " shows that one"
	if holder := g.holderOf(g.Blocker); holder != nil && holder.ID != "" {
		remedy += fmt.Sprintf("; %s takes it from %s", quoted("consumer kick", holder.ID), holder.Client)
	} else if g.BlockerDelayed {
		remedy += "; it waits after a release, and " + g.command("queue retry", offsetFlag(g.Blocker)) + " makes it due now"
	}
	return detail, remedy + "; " + g.command("queue purge", offsetFlag(g.Blocker)+" --yes") + " drops it"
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
		return quoted("consumer ls", g.queue.Name) + " shows who holds what"
	}
	longest := slices.MinFunc(holders, func(a, b client.ConsumerInfo) int { return cmp.Compare(*a.Oldest, *b.Oldest) })
	return fmt.Sprintf("if %s is stuck, %s gives its messages to others", longest.Client, quoted("consumer kick", longest.ID))
}

func roughly(d time.Duration) string { return max(d, time.Second).Round(time.Second).String() }
