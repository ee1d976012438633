package redis

import (
	"context"
	"errors"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/routing/filter"
	"github.com/ramify-mq/ramify/server/door"
)

// On a stream, the door reads every message through one driver.Follower and matches them itself. That gives all subjects one order,
// and one place to resume at.
//
// A stream's primary knows no subscribers, but PUBSUB must count those of all doors. So each subscription is also made on the
// stream's roster: a broadcast that carries no messages, and whose primary counts as for any other.

// openRoster lets the connection's subscriptions be counted. If the broker refuses that, as for a domain that has all its queues,
// they work all the same, and c.uncounted says why PUBSUB does not.
func (c *conn) openRoster(ctx context.Context) error {
	d := c.dispatcher
	if d.follower == nil {
		return nil
	}
	name := model.RosterOf(c.door.Queue)
	opened, err := c.token.Multiplexer(ctx, name, roster{d})
	switch {
	case errors.Is(err, leaf.ErrRefused):
		c.uncounted = door.Refuse(door.CodeConflict, "the subscribers of a stream are counted in %s: %v", name, err)
	case err != nil:
		return err
	case !d.multiplexer.CompareAndSwap(nil, opened):
		opened.Close()
	}
	return nil
}

// roster is the driver.Receiver of a roster.
type roster struct{ dispatcher *dispatcher }

func (roster) Receive([]driver.Event, []driver.Match) {}

// Lost closes connections only if their subscription has been ended. After a lost path it comes back by itself.
func (r roster) Lost(filter string, reason error) {
	if errors.Is(reason, leaf.ErrRefused) {
		r.dispatcher.Lost(filter, reason)
	}
}

// join has subscriptions counted, and returns an ID for each. Those of a connection that is not counted are 0.
func (c *conn) join(ctx context.Context, filters []string) ([]driver.SubscriptionID, error) {
	// If the stream has ended just now, the dispatcher may have told its connections before it had this one.
	if follower := c.dispatcher.follower; follower != nil && follower.Err() != nil {
		return nil, follower.Err()
	}
	if c.uncounted != nil {
		return make([]driver.SubscriptionID, len(filters)), nil
	}
	return c.dispatcher.multiplexer.Load().Join(ctx, filters)
}

func (d *dispatcher) addToIndex(s *subject) {
	if d.follower == nil {
		return
	}
	// The filter of every name within the limit compiles.
	if compiled, err := filter.Compile("", s.filter); err == nil {
		d.index.Add(s, compiled)
	}
}

// subjectsOf returns a list that is valid until the next call. The mutex is held.
func (d *dispatcher) subjectsOf(m *driver.Message) []*subject {
	// Properties that the door or the broker has made can always be encoded.
	props, _ := driver.EncodeProps(nil, m.Props)
	subjects, _ := d.index.Match(&wire.Message{Topic: []byte(m.Topic), Props: props}, new(work.Unlimited()))
	return subjects
}

// ReceiveAll matches a stream's batch, and gives each connection its share.
func (d *dispatcher) ReceiveAll(events []driver.Event) {
	d.mu.Lock()
	defer d.mu.Unlock()
	var matches []driver.Match
	positions := map[*subject]int{}
	for i := range events {
		for _, s := range d.subjectsOf(&events[i].Message) {
			if gap := events[i].Gap; gap != nil {
				s.lose(errors.New(gap.Reason))
				continue
			}
			at, known := positions[s]
			if !known {
				at = len(matches)
				positions[s] = at
				matches = append(matches, driver.Match{Filter: s.filter})
			}
			matches[at].Indexes = append(matches[at].Indexes, i)
		}
	}
	d.deliver(events, matches)
}

// LostAll closes every connection that has a subscription.
func (d *dispatcher) LostAll(reason error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, s := range d.subjects {
		s.lose(reason)
	}
}

// countHere is the reply to a PUBLISH on a stream: the subscriptions at this door that match, as at a node of Redis Cluster.
func (d *Door) countHere(m *driver.Message) (subscriptions int) {
	shared := d.dispatcher.Load()
	if shared == nil || shared.follower == nil {
		return 0
	}
	shared.mu.Lock()
	defer shared.mu.Unlock()
	for _, s := range shared.subjectsOf(m) {
		subscriptions += len(s.conns)
	}
	return subscriptions
}
