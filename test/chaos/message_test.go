//go:build unix

package chaos

import (
	"bytes"
	"fmt"
	"math/rand/v2"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/test/support/history"
)

// proberID is the producer whose messages match every subscriber. It is the first of each queue, and only a broadcast uses it.
const proberID = 0

// order is what a message says. It follows from the message's name, so a receiver can check all of it.
type order struct {
	region         string
	total, padding int
}

func orderOf(m history.Message) order {
	if m.Producer == proberID {
		return order{region: "eu", total: 99}
	}
	random := rand.New(rand.NewPCG(uint64(m.Producer), uint64(m.Number)))
	o := order{region: []string{"eu", "us", "asia"}[random.IntN(3)], total: random.IntN(100), padding: random.IntN(200)}
	// A few messages take many packets, so that faults can strike in the middle of one.
	if random.IntN(500) == 0 {
		o.padding = random.IntN(200 << 10)
	}
	return o
}

func messageOf(m history.Message) client.Message {
	o, name := orderOf(m), []byte(m.String()+" ")
	return client.Message{Body: bytes.Repeat(name, 1+o.padding/len(name)), Topic: o.region + ".paid", Props: client.Props{"total": o.total}}
}

// identify names a message that was received, and makes sure that it is whole.
func identify(got client.Message) (history.Message, error) {
	m, ok := history.ParseMessage(got.Body)
	want := messageOf(m)
	if !ok || !bytes.Equal(got.Body, want.Body) || got.Topic != want.Topic || got.Props["total"] != int64(orderOf(m).total) {
		return m, fmt.Errorf("a damaged message: topic %q, properties %v, and %d bytes that start %.40q", got.Topic, got.Props, len(got.Body), got.Body)
	}
	return m, nil
}

// selection is a pattern and an expression, and what they mean in plain Go. The zero value is everything.
type selection struct {
	topic, filter string
	matches       history.Filter
}

var (
	european = selection{topic: "eu.*", matches: func(m history.Message) bool { return orderOf(m).region == "eu" }}
	large    = selection{filter: "total >= 60", matches: func(m history.Message) bool { return orderOf(m).total >= 60 }}
	small    = selection{filter: "total < 60", matches: func(m history.Message) bool { return orderOf(m).total < 60 }}
)
