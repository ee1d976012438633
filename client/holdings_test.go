package client

import (
	"testing"

	"github.com/ramify-mq/ramify/internal/wire"
)

func TestAConsumerThatTakesNothingKeepsNothingThatWasRecalled(t *testing.T) {
	s := &Consumer{attachment: &attachment{client: new(Client)}}
	s.regroup(0)
	for offset := range uint64(10) {
		one := wire.RangesOf(offset)
		parcel, err := wire.NewParcel(one, (&wire.Message{Body: []byte("body")}).Append(nil))
		if err != nil {
			t.Fatal(err)
		}
		s.current().deliver(&wire.Deliver{Parcel: parcel}, wire.Target{Offsets: one})
		if offset != 5 {
			s.current().recall(one)
		}
	}
	if kept := len(s.holdings.unread); kept != 1 || s.next().Offset != 5 {
		t.Errorf("%d frames are kept for one message", kept)
	}
}
