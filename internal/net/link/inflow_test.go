package link

import (
	"context"
	"crypto/tls"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/internal/wire"
)

// twoStreams has a pipe for each lane, so that one lane can wait while the other goes on, as on QUIC.
type twoStreams struct {
	transport.Conn
	pipes [2]transport.Conn
	// write stands in for a pipe's Write.
	write func(pipe transport.Conn, lane transport.Lane, p []byte) error
}

func (c twoStreams) Write(lane transport.Lane, p []byte) error {
	return c.write(c.pipes[lane], lane, p)
}

func (c twoStreams) Receive(handle func(transport.Lane, []byte) error) error {
	ended := make(chan error)
	for _, pipe := range c.pipes {
		go func() { ended <- pipe.Receive(handle) }()
	}
	err := <-ended
	c.Close()
	<-ended
	return err
}

func (c twoStreams) Close() error { return errors.Join(c.pipes[0].Close(), c.pipes[1].Close()) }

const testTimeout = time.Second

// linkWith makes a link whose sender writes with the given function, and whose receiver has the given handler.
func linkWith(t *testing.T, write func(transport.Conn, transport.Lane, []byte) error, handle Handler) (sender, receiver *Link) {
	near, far := twoStreams{write: write}, twoStreams{write: transport.Conn.Write}
	for lane := range near.pipes {
		near.pipes[lane], far.pipes[lane] = transport.Pipe()
	}
	near.Conn, far.Conn = near.pipes[0], far.pipes[0]
	receiver = Greeter{Admit: func(*Link, *wire.Hello) (Handler, error) { return handle, nil }, Admitted: func(*Link) {}}.Accept(far)
	sender, err := greet(t.Context(), newLink(near, nil, false, Memory{}), wire.Hello{Timeout: testTimeout}, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		sender.Close()
		receiver.Close()
		_, _ = sender.Wait(), receiver.Wait()
	})
	return sender, receiver
}

func ignore(*Link, wire.Frame) error { return nil }

func TestAStalledLaneEndsItsLinkWithinTheTimeout(t *testing.T) {
	onControl, onData := &wire.Grant{}, carrying([]byte{1})
	for name, c := range map[string]struct {
		stalled transport.Lane
		lost    wire.Frame
		// chatter is sent all the time.
		chatter wire.Frame
	}{
		"data, beside heartbeats":     {transport.Data, onData, nil},
		"data, beside other frames":   {transport.Data, onData, onControl},
		"control, beside moving data": {transport.Control, onControl, onData},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var stalled atomic.Bool
				sender, receiver := linkWith(t, func(pipe transport.Conn, lane transport.Lane, p []byte) error {
					if lane == c.stalled && stalled.Load() {
						return nil
					}
					return pipe.Write(lane, p)
				}, ignore)
				// The chatter must miss the ticks, since one that finds the handler at work does not count.
				time.Sleep(time.Minute + 35*time.Millisecond)
				stalled.Store(true)
				sender.Send(c.lost)
				for since := time.Now(); !receiver.hasEnded(); time.Sleep(10 * time.Millisecond) {
					// Bytes that come just after a tick count as heard at the next, as they do for silence.
					if time.Since(since) > testTimeout+testTimeout/ticksInTimeout {
						t.Fatal("the link has outlived its timeout")
					}
					if c.chatter != nil {
						sender.Send(c.chatter)
					}
				}
				if err := receiver.Wait(); !strings.Contains(err.Error(), "has not arrived") {
					t.Fatal(err)
				}
			})
		})
	}
}

func TestASlowLaneKeepsItsLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		arrived := make(chan struct{})
		sender, receiver := linkWith(t, func(pipe transport.Conn, lane transport.Lane, p []byte) error {
			for piece := range slices.Chunk(p, 100) {
				if lane == transport.Data {
					time.Sleep(testTimeout * 9 / 10)
				}
				if err := pipe.Write(lane, piece); err != nil {
					return err
				}
			}
			return nil
		}, func(*Link, wire.Frame) error {
			close(arrived)
			return nil
		})
		sender.Send(carrying(make([]byte, 10_000)))
		select {
		case <-arrived:
		case <-receiver.failed:
			t.Fatal(receiver.Wait())
		}
	})
}

func TestAReceiverThatPushesBackKeepsItsLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		arrived := make(chan struct{}, 3)
		sender, receiver := linkWith(t, transport.Conn.Write, func(*Link, wire.Frame) error {
			time.Sleep(5 * testTimeout)
			arrived <- struct{}{}
			return nil
		})
		for range cap(arrived) {
			sender.Send(&wire.Put{Seq: 1, Count: 1, Batch: make([]byte, 1<<20)})
		}
		for range cap(arrived) {
			select {
			case <-arrived:
			case <-receiver.failed:
				t.Fatal(receiver.Wait())
			}
		}
	})
}

func TestSmallSegmentsAreUsedUnlessTheServerWasTheTrouble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		steps := []struct {
			outcome string
			small   bool
		}{{"connected", false}, {"refused", true}, {"unanswered", false}, {"connected", true}}
		var dialer Dialer
		dialer.Addrs = func() []string { return []string{"server:1"} }
		for i, step := range steps {
			dialer.DialFunc = func(ctx context.Context, _ string, _ *tls.Config) (transport.Conn, error) {
				if transport.WantsSmallSegments(ctx) != step.small {
					t.Errorf("attempt %d: small segments are not %v", i, step.small)
				}
				switch step.outcome {
				case "refused":
					return nil, errors.New("connection refused")
				case "unanswered":
					<-ctx.Done()
					return nil, ctx.Err()
				}
				conn, _ := transport.Pipe()
				return conn, nil
			}
			_, _ = dialer.connect(t.Context())
		}
	})
}
