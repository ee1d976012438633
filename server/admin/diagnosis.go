package admin

import (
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
	add(client.CauseDead, why.Dead, g.dead)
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
	return quoted(verb, flags, g.queue.Name)
}

func offsetFlag(offset uint64) string { return fmt.Sprint("--offset ", offset) }

// showing is the command that prints one message.
func (g diagnosis) showing(offset uint64) string {
	return g.command("peek", fmt.Sprintf("--from %d -n 1", offset))
}

func (g diagnosis) noConsumer() (detail, remedy string) {
	if g.Paused {
		return "every consumer is paused", "resume one, or start another, " + g.consumerAt(0)
	}
	domain := &g.queue.Domain
	remove := quoted("app rm", "--yes", g.queue.Name, g.why.Name) + " drops it with its messages"
	if !domain.Allows(g.why.Name) {
		allow := applying(domain, "--apps", strings.Join(domain.Apps, ",")+","+g.why.Name)
		return "the domain's --apps no longer lists the app, so it can have no consumer", remove + ", or " + allow + " allows its consumers again"
	}
	remedy = "start one, " + g.consumerAt(0)
	if domain.Mode == model.Fanout && !slices.Contains(domain.Apps, g.why.Name) {
		remedy += "; if the app is abandoned, " + remove
	}
	return "no consumer is attached", remedy
}

func (g diagnosis) delayed() (detail, remedy string) {
	detail = "they were released, and the first comes again in " + roughly(g.NextDue)
	remedy = "wait, and mend what makes consumers release them; " + g.showing(g.FirstDelayed) + " shows the oldest"
	switch {
	case !g.canSelect:
	case g.why.Scheduled > 0:
		// Without an offset, the command would make the scheduled messages due too.
		remedy += ", and " + g.command("queue retry", offsetFlag(g.FirstDelayed)) + " makes it due now"
	default:
		remedy += ", and " + g.command("queue retry", "") + " makes all due now"
	}
	return detail, remedy
}

func (g diagnosis) dead() (detail, remedy string) {
	remedy = g.command("peek", "--dead --json -n 10") + " says why; once that is mended, " + g.command("queue redrive", "") + " delivers all again"
	if g.canSelect && g.why.Dead > 1 {
		remedy += ", or " + g.command("queue redrive", offsetFlag(g.firstDead)) + " only the first"
	}
	return "they were rejected, or ran out of attempts", remedy
}

func (g diagnosis) scheduled() (detail, remedy string) {
	return fmt.Sprintf("they were put for later, and offset %d is due at %s", g.firstScheduled, g.firstDue.UTC().Format(time.RFC3339)),
		fmt.Sprintf("wait; %s shows some, and %s makes that one due now", g.command("peek", "--scheduled --json -n 10"), g.command("queue retry", offsetFlag(g.firstScheduled)))
}

// nobodyAsks reports whether the consumers without room lack it for another reason than their windows.
func (g diagnosis) nobodyAsks() bool {
	full := slices.DeleteFunc(slices.Clone(g.consumers), func(c client.ConsumerInfo) bool { return !c.Full })
	return len(full) > 0 && !slices.ContainsFunc(full, func(c client.ConsumerInfo) bool { return c.Held > 0 && !mayPoll(c) })
}

func (g diagnosis) notAsking() (detail, remedy string) {
	detail = "the consumers that may have them ask for none just now, as an HTTP client does between polls"
	remedy = "poll more often or with a higher max, or start another consumer, " + g.helpingConsumer()
	if slices.ContainsFunc(g.consumers, func(c client.ConsumerInfo) bool { return c.Full && c.Held > 0 }) {
		detail += ", or a WebSocket client whose window is full"
		remedy += "; over WebSocket, raise the window; " + g.ifStillStuck()
	}
	return detail, remedy
}

func (g diagnosis) windowsFull() (detail, remedy string) {
	if g.queue.Domain.Exclusive {
		return "the active consumer holds a full window", "raise its --window; " + g.ifStuck()
	}
	return "every consumer that may have them holds a full window", "raise --window, or add consumers of the same priority, " +
		g.helpingConsumer() + "; " + g.ifStillStuck()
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
	// With a lower priority it gets only what the others do not want.
	lowest, _ := g.priorities(isUnpaused)
	detail, remedy = "no consumer's filter matches them", "widen a filter, or start a consumer without one for what is left, "+g.consumerAt(lowest-1)
	if g.queue.Domain.Exclusive {
		detail = "the active consumer's filter does not match them"
		remedy = "widen it, or let a consumer without one take over all messages, " + g.outrankingConsumer()
	}
	if len(wants) > 0 {
		detail += " (" + strings.Join(wants, "; ") + ")"
	}
	return detail, remedy
}

func (g diagnosis) keyBlocked() (detail, remedy string) {
	if g.Blocked == 0 {
		return "they are beyond the 100,000 unsettled messages that an ordered domain looks ahead",
			"settle the messages before them, for example with another consumer, " + g.helpingConsumer()
	}
	detail = fmt.Sprintf("each is behind an unsettled message of its key, the oldest behind offset %d", g.Blocker)
	if g.BlockerKey != "" {
		detail += fmt.Sprintf(" (key %.100q)", g.BlockerKey)
	}
	remedy = g.showing(g.Blocker) + " shows that one"
	if holder := g.holderOf(g.Blocker); holder != nil && holder.ID != "" {
		remedy += "; " + g.kick(*holder, false)
	}
	if !g.canSelect {
		return detail, remedy
	}
	if g.BlockerDelayed {
		remedy += "; it waits after a release, and " + g.command("queue retry", offsetFlag(g.Blocker)) + " makes it due now"
	}
	return detail, remedy + "; " + g.command("queue purge", offsetFlag(g.Blocker)+" --yes") + " drops that message for good"
}

func roughly(d time.Duration) string { return max(d, time.Second).Round(time.Second).String() }
