package faults

import (
	"fmt"
	"math/rand/v2"

	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/wire"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// rawLink is a client that checks nothing itself, so that every refusal is the server's.
type rawLink struct {
	*link.Link
	world   *world
	frames  chan wire.ChannelFrame
	channel wire.Channel
}

func (w *world) dialRaw(token, addr string) *rawLink {
	raw := &rawLink{world: w, frames: make(chan wire.ChannelFrame, 1000)}
	dialer := link.Dialer{
		Addrs: func() []string { return []string{addr} }, Hello: wire.Hello{Token: token, Timeout: link.MaxTimeout},
		TLS: auth.ClientTLS(Must(auth.ParseToken(token))(w.T).Fingerprint, nil), DialFunc: w.net.Host("raw").Dial,
		Handle: func(_ *link.Link, frame wire.Frame) error {
			if f, ok := frame.(wire.ChannelFrame); ok {
				raw.frames <- f
			}
			return nil
		},
	}
	raw.Link = Must(dialer.Dial(w.Ctx))(w.T)
	w.T.Cleanup(raw.Close)
	return raw
}

// next is the next frame of the latest channel.
func (raw *rawLink) next() wire.Frame {
	for {
		select {
		case f := <-raw.frames:
			if f.On() == raw.channel {
				return f
			}
		case <-raw.world.Ctx.Done():
			raw.world.T.Fatal("no answer came")
		}
	}
}

func (raw *rawLink) open(open wire.Open) (wire.Channel, error) {
	raw.channel++
	open.Channel = raw.channel
	raw.Send(&open)
	if closed, ok := raw.next().(*wire.Closed); ok {
		return 0, closed.Error
	}
	return raw.channel, nil
}

const rawPuts = 3

// put sends batches with and without credit. Their receipts must be in order, and all the same.
func (raw *rawLink) put(open wire.Open) error {
	channel, err := raw.open(open)
	if err != nil {
		return err
	}
	gate, producer := link.NewPutGate[int](raw, channel), wire.ProducerID{rand.Uint64(), 1}
	for i, size := range [rawPuts]int{1, wire.FreePutBytes, 1} {
		gate.Put(wire.Put{Producer: producer, Seq: uint64(i + 1), Count: 1, Batch: (&wire.Message{Body: make([]byte, size)}).Append(nil)}, i)
	}
	for answered := 0; answered < rawPuts; {
		switch f := raw.next().(type) {
		case *wire.Grant:
			gate.Grant()
		case *wire.Receipt:
			if i, _ := gate.Receipt(f); i != answered || i > 0 && (err != nil) != (f.Outcome == wire.Refused) {
				return fmt.Errorf("receipt %d is for put %d, and says %v", answered, i, f.Outcome)
			}
			answered++
			if f.Error != nil {
				err = f.Error
			}
		}
	}
	return err
}

// get adds a consumer that has no credit.
func (raw *rawLink) get(open wire.Open, interest wire.Interest) error {
	channel, err := raw.open(open)
	if err != nil {
		return err
	}
	raw.Send(&wire.Report{Channel: channel, Seq: 1, Added: []wire.NewGroup{{Group: 1, Interest: interest}}, Demands: []wire.Demand{{Group: 1, Consumers: 1}}})
	for {
		confirm, ok := raw.next().(*wire.Confirm)
		if ok && len(confirm.Refusals) > 0 {
			err = confirm.Refusals[0].Error
		}
		if ok && confirm.Seq == 1 {
			return err
		}
	}
}

func (raw *rawLink) call(method, format string, args ...any) error {
	return errorOf(raw.Call(raw.world.Ctx, wire.Call{Method: method, Body: fmt.Appendf(nil, format, args...)}))
}
