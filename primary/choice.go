package primary

import (
	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/replica"
)

// Standing is what a message is to an app. Several may be joined with |.
type Standing uint8

// The standings. A message that is Delayed is also Unsettled.
const (
	Unsettled Standing = 1 << iota
	Delayed
	Scheduled
	Dead
)

// Choice is the messages of a queue that an operator looks at. The zero value is all that the queue keeps.
type Choice struct {
	Standing Standing
	// App is nil if it is enough that any app has a message in that standing.
	App *replica.App
}

func (c Choice) apps(queue *replica.Queue) []*replica.App {
	if c.App != nil {
		return []*replica.App{c.App}
	}
	return queue.Holders()
}

// next returns an offset, from one on, before which no message is chosen.
func (c Choice) next(queue *replica.Queue, from uint64) (offset uint64, found bool) {
	if c.Standing == 0 {
		return from, true
	}
	var sets []*offsets.Set
	for _, app := range c.apps(queue) {
		if c.Standing&Unsettled != 0 || c.Standing&Delayed != 0 && !app.Untried() {
			sets = append(sets, app.Unsettled())
		}
		if c.Standing&Scheduled != 0 {
			sets = append(sets, app.Scheduled())
		}
		if c.Standing&Dead != 0 {
			sets = append(sets, &app.Dead)
		}
	}
	return offsets.NextOf(from, sets...)
}

// among returns the chosen messages of a range, at a time of the partition's clock.
func (c Choice) among(queue *replica.Queue, within wire.Range, now int64) wire.Ranges {
	if c.Standing == 0 {
		return queue.Readable(within)
	}
	return c.standing(queue, wire.Ranges{within}, now)
}

// standing returns those of some messages that are in the chosen standing.
func (c Choice) standing(queue *replica.Queue, all wire.Ranges, now int64) wire.Ranges {
	// What one app has need not be looked for in the next, so many apps with the same messages cost little.
	rest := all
	for apps := c.apps(queue); len(apps) > 0 && len(rest) > 0; apps = apps[1:] {
		app := apps[0]
		if c.Standing&Unsettled != 0 {
			rest = rest.Subtract(app.Unsettled().Among(rest))
		}
		if c.Standing&Delayed != 0 {
			rest = rest.Subtract(app.Delayed(rest, now))
		}
		if c.Standing&Scheduled != 0 {
			rest = rest.Subtract(app.Scheduled().Among(rest))
		}
		if c.Standing&Dead != 0 {
			rest = rest.Subtract(app.Dead.Among(rest))
		}
	}
	return all.Subtract(rest)
}

// Choose returns the first chosen messages of a range, without reading them, and the offset at which the search goes on.
func (p *Partition) Choose(queue *replica.Queue, choice Choice, within wire.Range) (chosen wire.Ranges, next uint64) {
	first, found := choice.next(queue, within.First)
	if !found || first >= within.End {
		return nil, within.End
	}
	span := max(peekMessages/(1+len(choice.apps(queue))/16), 64)
	next = first + min(within.End-first, uint64(span))
	return choice.among(queue, wire.Range{First: first, End: next}, p.time.UnixNano()), next
}

// Still returns those of some messages that are chosen now. If only scheduled ones are, it also leaves out those whose time has come.
// So an operation on the rest that is submitted in this turn is logged before any of them comes due.
func (p *Partition) Still(queue *replica.Queue, choice Choice, messages wire.Ranges) (chosen wire.Ranges) {
	now := p.time.UnixNano()
	messages = choice.standing(queue, messages, now)
	if choice.Standing != Scheduled {
		return messages
	}
	for offset := range messages.Offsets {
		if queue.DueAt(offset, p.clock.ahead) > now {
			chosen = chosen.Add(offset)
		}
	}
	return chosen
}
