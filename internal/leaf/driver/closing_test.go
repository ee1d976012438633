package driver

import (
	"errors"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/test/support/transcript"
)

// linkedHost is a host whose link leads nowhere. The test plays the server.
type linkedHost struct{ *attachment }

func (linkedHost) NewChannel() (leaf.Link, wire.Channel) {
	return &transcript.Link{Lines: new([]string)}, 1
}

// liveAttachment has a live path and one user, which stands for a producer that stays.
func liveAttachment(t *testing.T, mode model.Mode) *attachment {
	a := newAttachment(new(Conn), "q", "")
	a.core = leaf.New(linkedHost{a}, a.name, "", time.Second)
	a.users++
	a.core.Open()
	receive(t, a, &wire.Opened{Channel: 1, Queue: model.Queue{ID: 1, Domain: model.Domain{Mode: mode}}})
	return a
}

func receive(t *testing.T, a *attachment, frame wire.ChannelFrame) {
	t.Helper()
	if err := a.handle(frame); err != nil {
		t.Fatal(err)
	}
}

func refuse(t *testing.T, a *attachment, group wire.GroupID, code model.Code) {
	t.Helper()
	receive(t, a, &wire.Confirm{Channel: 1, Refusals: []wire.Refusal{{Group: group, Error: &model.Error{Code: code}}}})
}

// closeAll is the part of a connection's Close that concerns one attachment.
func closeAll(t *testing.T, a *attachment) (err error) {
	for _, wait := range a.beginClosingAll() {
		err = errors.Join(err, wait(t.Context()))
	}
	return err
}

func TestAKickedSubscriberKeepsItsErrorWhenTheConnectionCloses(t *testing.T) {
	a := liveAttachment(t, model.Broadcast)
	f := feedFor(a, wire.Interest{}, copyEvent)
	s := &broadcastSubscriber[Event]{feed: f, bufferBytes: defaultLagBytes}
	f.add(s)
	a.users++
	a.closers[s] = struct{}{}

	refuse(t, a, f.core.ID, model.CodeKicked)
	if err := closeAll(t, a); err != nil {
		t.Fatal(err)
	}
	if _, err := s.step(t.Context()); !errors.Is(err, leaf.ErrKicked) {
		t.Errorf("the subscriber ends with %v", err)
	}
}

func TestClosingTellsOfAnUnconfirmedAckFromBeforeAChangeThatWasRefused(t *testing.T) {
	const before, after wire.GroupID = 1, 2
	a := liveAttachment(t, model.Priority)
	s := &Consumer{attachment: a}
	var err error
	s.core, err = a.core.NewConsumer(leaf.ConsumerOptions{}, wire.ConsumerID{}, s)
	if err != nil {
		t.Fatal(err)
	}
	a.users++
	a.closers[s] = struct{}{}
	one := wire.Ranges{{End: 1}}
	parcel, err := wire.NewParcel(one, new(wire.Message).Append(nil))
	if err != nil {
		t.Fatal(err)
	}
	receive(t, a, &wire.Deliver{Channel: 1, Batch: one[0], Carried: one, Parcel: parcel, Targets: []wire.Target{{Group: before, Offsets: one}}})
	s.core.Take().Settle(leaf.Verdict{Kind: wire.Ack})
	if err := s.core.SetOptions(leaf.ConsumerOptions{Priority: 1}); err != nil {
		t.Fatal(err)
	}

	refuse(t, a, after, model.CodeLimit)
	if err := closeAll(t, a); !errors.Is(err, leaf.ErrOutcomeUnknown) {
		t.Errorf("closing gives %v", err)
	}
}
