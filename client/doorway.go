package client

import (
	"context"
	"time"

	"github.com/ramify-mq/ramify/internal/doorway"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/wire"
)

// This file gives the doors what package doorway promises, until they use the driver themselves.
// Three more lines read doorway's values from a context: in client.go, producer.go and subscriber.go.

func init() {
	doorway.Provide(openTap, openPoller, func(p *Producer) bool { return p.inner.Resume() })
	doorway.ProvidePutTogether(putTogether)
}

func mapped[From, To any](list []From, convert func(From) To) (all []To) {
	for _, item := range list {
		all = append(all, convert(item))
	}
	return all
}

func putTogether(p *Producer, ctx context.Context, messages []Message) ([]Pending, error) {
	pending, err := p.inner.PutTogether(ctx, mapped(messages, func(m Message) driver.Message { return m.forDriver() }))
	return mapped(pending, func(p driver.Pending) Pending { return Pending{p} }), err
}

type tap struct{ *driver.Relay }

type tapReceiver struct{ doorway.Receiver[Event] }

func (r tapReceiver) Receive(events []driver.Event, matches []driver.Match) {
	r.Receiver.Receive(mapped(events, func(from driver.Event) (e Event) { e.fill(from); return e }),
		mapped(matches, func(m driver.Match) doorway.Match { return doorway.Match(m) }))
}

func openTap(c *Client, ctx context.Context, queue string, receiver doorway.Receiver[Event]) (doorway.Tap, error) {
	relay, err := c.conn.Relay(ctx, queue, tapReceiver{receiver})
	if err != nil {
		return nil, err
	}
	return tap{relay}, nil
}

func (t tap) Join(ctx context.Context, filters []string) ([]doorway.Line, error) {
	ids, err := t.Relay.Join(ctx, filters)
	return mapped(ids, func(id driver.SubscriptionID) doorway.Line { return doorway.Line(id) }), err
}

func (t tap) Leave(ctx context.Context, lines []doorway.Line) {
	t.Relay.Leave(ctx, mapped(lines, func(l doorway.Line) driver.SubscriptionID { return driver.SubscriptionID(l) }))
}

func (t tap) Census(ctx context.Context, method string, query wire.CensusQuery) (wire.Census, error) {
	return t.Relay.Census(ctx, method, "", query)
}

type poller struct{ *driver.Poller }

func openPoller(c *Client, ctx context.Context, queue string, options ConsumerOptions) (doorway.Poller[*Delivery], error) {
	p, err := c.conn.Poller(ctx, queue, options.forDriver(), doorway.SeniorityOf(ctx, time.Time{}))
	if err != nil {
		return nil, err
	}
	return poller{p}, nil
}

func (p poller) Poll(ctx context.Context, most int, wait time.Duration, admit func(size, growth int) bool) ([]*Delivery, error) {
	got, err := p.Poller.Poll(ctx, most, wait, admit)
	return mapped(got, func(from *driver.Delivery) *Delivery { d := new(Delivery); d.fill(*from); return d }), err
}

func (p poller) Forget(d *Delivery) {
	(&driver.Delivery{Handle: d.handle}).Forget()
	d.Message = Message{}
}

func (p poller) ReleaseAfter(d *Delivery, delay time.Duration, reason string) {
	d.handle.Release(max(delay, 0), reason)
}

func (p poller) Commit(ctx context.Context, settled []*Delivery) []error {
	return p.Poller.Commit(ctx, mapped(settled, func(d *Delivery) *driver.Delivery { return &driver.Delivery{Handle: d.handle} }))
}
