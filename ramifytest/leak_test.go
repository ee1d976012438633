package ramifytest_test

import (
	"context"
	"runtime/debug"
	"runtime/pprof"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/ramifytest"
	"github.com/ramify-mq/ramify/test/support/program"
)

// leaveAllOpen uses every part of a client, and closes none.
func leaveAllOpen(t *testing.T, c *client.Client) {
	ctx := context.Background()
	_, err := c.Listen(ctx, "broadcast/news", client.ListenOptions{})
	if err != nil {
		t.Fatal(err)
	}
	worker, err := c.Consumer(ctx, "echo", client.ConsumerOptions{})
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = worker.Run(ctx, 4, func(ctx context.Context, d *client.Delivery) error { return d.Reply(ctx, d.Message) })
	}()
	if _, err := c.Request(ctx, "echo", client.Message{}); err != nil {
		t.Fatal(err)
	}
	p, err := c.Producer(ctx, "jobs", client.ProducerOptions{Compress: true})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := p.PutAsync(ctx, client.Message{Body: make([]byte, 1<<16)}); err != nil {
		t.Fatal(err)
	}
}

func TestAClosedClientLeavesNothingWhileItsBrokerRuns(t *testing.T) {
	// A collection would close a forgotten socket, and hide it.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	broker := ramifytest.Start(t)
	opened := program.WatchDescriptors()
	for _, scheme := range []string{"quic://", "tls://"} {
		c, err := client.Dial(t.Context(), client.Config{Token: broker.Token, Addrs: []string{scheme + broker.Addr}})
		if err != nil {
			t.Fatal(err)
		}
		leaveAllOpen(t, c)
		if err := c.Close(); err != nil {
			t.Fatal(err)
		}
	}
	// The broker's ends of the connections, and the workers of Run, end by themselves.
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(5 * time.Millisecond) {
		var left strings.Builder
		if err := pprof.Lookup("goroutine").WriteTo(&left, 1); err != nil {
			t.Fatal(err)
		}
		left.WriteString(strings.Join(opened(), "\n"))
		if !strings.Contains(left.String(), "ramify/client.") && !strings.Contains(left.String(), "socket:") {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("a goroutine of the client or a socket is among these:\n%s", &left)
		}
	}
}

// TestMain finds the goroutines and the temporary files.
func TestAnEndedTestLeavesNothingOpen(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	opened := program.WatchDescriptors()
	t.Run("a user's test", func(t *testing.T) {
		broker := ramifytest.Start(t)
		broker.Restart()
		leaveAllOpen(t, broker.Client())
	})
	if left := opened(); len(left) > 0 {
		t.Errorf("these are still open: %v", left)
	}
}

func TestAHandlerMayCloseItsClient(t *testing.T) {
	c, ctx := ramifytest.Start(t).Client(), t.Context()
	leaveAllOpen(t, c)
	jobs, err := c.Consumer(ctx, "jobs", client.ConsumerOptions{})
	if err != nil {
		t.Fatal(err)
	}
	err = jobs.Run(ctx, 2, func(handling context.Context, _ *client.Delivery) error {
		if err := c.Close(); err != nil || handling.Err() == nil {
			t.Errorf("Close gives %v, and the handler's context then %v", err, handling.Err())
		}
		return nil
	})
	if err != nil {
		t.Errorf("Run gives %v", err)
	}
}
