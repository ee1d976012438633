package driver

import (
	"cmp"
	"context"
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/leaf"
)

// forwardBytes is about how much of decoded messages one News has.
const forwardBytes = 128 << 10

// Forwarder is a consumer for a door that passes messages on to its user as they come. The user names each by its tag, a number that is never used again.
type Forwarder struct {
	Consumer
	options ForwardOptions
	// The attachment's mutex guards the rest.
	held    map[uint64]*leaf.Holding
	lastTag uint64
	// lost and toldLive are for the next News. begun and finished count those that Run has taken, and has passed on.
	lost            []uint64
	toldLive        bool
	begun, finished int
}

// ForwardOptions is what a Forwarder needs beside a consumer's options.
type ForwardOptions struct {
	leaf.ConsumerOptions
	// Secret is that of the user's own reply queue, and is empty for any other.
	Secret string
	// Since is when the consumer counts as opened. In an exclusive domain the oldest is the active one.
	Since time.Time
	// Prefetches says that the user keeps messages for its application, and extends each one when that takes it.
	Prefetches bool
	// Account is charged for messages until they have been passed on.
	Account *budget.Account
}

// News is what a Forwarder's user is to be told next.
type News struct {
	Deliveries []Tagged
	// Timed says that the domain has an ack timeout.
	Timed bool
	// Lost has the tags of earlier deliveries that have been taken away.
	Lost []uint64
	// Live is nil unless the path to the primary has gone or returned.
	Live *bool
}

// Tagged is a delivery with its tag.
type Tagged struct {
	Delivery
	Tag uint64
}

// Forwarder is Consumer for a Forwarder.
func (c *Conn) Forwarder(ctx context.Context, queue string, options ForwardOptions) (*Forwarder, error) {
	options.Forwards = true
	f := &Forwarder{options: options, held: map[uint64]*leaf.Holding{}, toldLive: true}
	if _, err := f.open(ctx, c, queue, options.Secret, &options.ConsumerOptions, options.Since, f); err != nil {
		return nil, err
	}
	if !options.Prefetches {
		// Such a user says nothing by which to tell that it hangs.
		f.attachment.mu.Lock()
		defer f.attachment.mu.Unlock()
		f.core.Waiting(1)
	}
	return f, nil
}

// Run gives each News to pass, which may block. It returns when the consumer or ctx has ended, with the reason.
func (f *Forwarder) Run(ctx context.Context, pass func(*News)) error {
	a := f.attachment
	defer context.AfterFunc(ctx, f.lockAndWake)()
	a.mu.Lock()
	defer a.mu.Unlock()
	for {
		if err := cmp.Or(f.core.Err(), ctx.Err()); err != nil {
			return err
		}
		news, size := f.gather()
		if news == nil {
			f.arrived.Wait()
			continue
		}
		f.begun++
		a.mu.Unlock()
		unreadable := f.decodeAndPass(ctx, news, size, pass)
		a.mu.Lock()
		for _, tag := range unreadable {
			delete(f.held, tag)
		}
		for _, d := range news.Deliveries {
			d.holding.Encoded = nil
		}
		f.finished++
		f.arrived.Broadcast()
	}
}

// gather returns nil if there is nothing to tell. size is the memory that the deliveries will need.
func (f *Forwarder) gather() (_ *News, size int) {
	core := f.attachment.core
	news := News{Lost: f.lost, Timed: core.Queue().Domain.AckTimeout > 0}
	f.lost = nil
	if live := core.Live(); live != f.toldLive {
		f.toldLive = live
		news.Live = &live
	}
	for size < forwardBytes {
		h := f.core.Take()
		if h == nil {
			break
		}
		if !f.options.Prefetches {
			h.Extend()
		}
		f.lastTag++
		f.held[f.lastTag], h.Tag = h, f.lastTag
		news.Deliveries = append(news.Deliveries, Tagged{Delivery{Handle: Handle{&f.Consumer, h}}, f.lastTag})
		size += len(h.Encoded) + growth(h.Encoded) + budget.PropBytes
	}
	if len(news.Deliveries)+len(news.Lost) == 0 && news.Live == nil {
		return nil, 0
	}
	return &news, size
}

// decodeAndPass waits for room first, since a small message may expand to a large one. It returns the tags of those that it has rejected.
func (f *Forwarder) decodeAndPass(ctx context.Context, news *News, size int, pass func(*News)) (unreadable []uint64) {
	if size > budget.Small {
		block := budget.NewBlock(size)
		if f.attachment.conn.deliveries.Await(ctx, block) != nil {
			return nil
		}
		defer f.attachment.conn.deliveries.Drop(block)
	}
	readable := news.Deliveries[:0]
	for _, d := range news.Deliveries {
		if d.read() {
			readable = append(readable, d)
		} else {
			unreadable = append(unreadable, d.Tag)
		}
	}
	news.Deliveries = readable
	pass(news)
	return unreadable
}

// AwaitPassed blocks until all that Run had taken before the call has been passed on.
func (f *Forwarder) AwaitPassed() {
	f.attachment.mu.Lock()
	defer f.attachment.mu.Unlock()
	for begun := f.begun; f.finished < begun; {
		f.arrived.Wait()
	}
}

// Crash makes all that the user holds cost an attempt. Close must follow.
func (f *Forwarder) Crash() {
	f.attachment.mu.Lock()
	defer f.attachment.mu.Unlock()
	if f.closed == nil {
		f.core.Crash()
		f.beginClosing()
	}
}

// Arrived is part of leaf.ConsumerHandler.
func (f *Forwarder) Arrived(slab *leaf.Slab) {
	block := budget.NewBlock(slab.Bytes)
	slab.Tag = block
	f.options.Account.Hold(block)
	f.Wake()
}

// Drained is part of leaf.ConsumerHandler.
func (f *Forwarder) Drained(slab *leaf.Slab) { f.options.Account.Drop(slab.Tag.(*budget.Block)) }

// TakenAway is part of leaf.ConsumerHandler.
func (f *Forwarder) TakenAway(h *leaf.Holding, _ error) {
	if tag, given := h.Tag.(uint64); given {
		delete(f.held, tag)
		f.lost = append(f.lost, tag)
		f.Wake()
	}
}
