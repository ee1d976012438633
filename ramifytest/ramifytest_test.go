package ramifytest_test

import (
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/ramifytest"
	"github.com/ramify-mq/ramify/test/support/program"
)

func TestMain(m *testing.M) { program.InProcess(m) }

func TestAClientCarriesOnThroughARestart(t *testing.T) {
	broker := ramifytest.Start(t)
	c, ctx := broker.Client(), t.Context()
	p, err := c.Producer(ctx, "jobs", client.ProducerOptions{})
	if err != nil {
		t.Fatal(err)
	}
	bodies := []string{"before", "after"}
	for offset, body := range bodies {
		if receipt, err := p.Put(ctx, client.Message{Body: []byte(body)}); err != nil || receipt.Offset != uint64(offset) {
			t.Fatalf("put %q: %+v, %v", body, receipt, err)
		}
		broker.Restart()
	}
	s, err := c.Consumer(ctx, "jobs", client.ConsumerOptions{Limit: len(bodies)})
	if err != nil {
		t.Fatal(err)
	}
	for d, err := range s.Messages(ctx) {
		if err != nil || string(d.Body) != bodies[0] {
			t.Fatalf("got %+v, %v; want %q", d, err, bodies[0])
		}
		if err := d.AckWait(ctx); err != nil {
			t.Fatal(err)
		}
		bodies = bodies[1:]
	}
	if len(bodies) > 0 {
		t.Fatalf("%q never came", bodies)
	}
}
