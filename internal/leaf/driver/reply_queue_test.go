package driver

import (
	"errors"
	"fmt"
	"testing"

	"github.com/ramify-mq/ramify/internal/leaf"
)

func TestTheRepliesToOneRequestAreBounded(t *testing.T) {
	for _, limit := range []struct{ size, want int }{{15 << 20, 8}, {1, maxReplies}} {
		q := &replyQueue{requests: map[string]*awaitedReplies{}}
		flooded, other := q.expect(), q.expect()
		for n := range limit.want + 2 {
			q.deliver(Message{ReplyTo: &ReplyTo{text: fmt.Sprint(flooded.number, " ", n)}}, limit.size)
		}
		for n := range limit.want + 1 {
			if _, err := flooded.next(t.Context()); errors.Is(err, leaf.ErrOutcomeUnknown) != (n == limit.want) {
				t.Fatalf("reply %d of %d bytes: %v", n, limit.size, err)
			}
		}
		q.deliver(Message{ReplyTo: &ReplyTo{text: other.number + " mark"}}, limit.size)
		if _, err := other.next(t.Context()); err != nil {
			t.Errorf("another request: %v", err)
		}
	}
}
