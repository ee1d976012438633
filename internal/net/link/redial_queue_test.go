package link

import (
	"context"
	"crypto/tls"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ramify-mq/ramify/internal/net/transport"
)

// redialCrowd is diallers whose attempts all go to one function.
type redialCrowd struct {
	dial             func(context.Context) (transport.Conn, error)
	attempts, queued atomic.Int32
	running          sync.WaitGroup
}

func (c *redialCrowd) redial(ctx context.Context, count int, fingerprint string, addrs ...string) {
	for range count {
		d := Dialer{Addrs: func() []string { return addrs }, DialFunc: func(ctx context.Context, _ string, _ *tls.Config) (transport.Conn, error) {
			c.attempts.Add(1)
			return c.dial(ctx)
		}}
		c.running.Go(func() {
			l, err := d.Redial(ctx, fingerprint, func(err error) bool {
				if errors.Is(err, ErrRedialQueued) {
					c.queued.Add(1)
				}
				return true
			})
			if err == nil {
				l.Close()
				_ = l.Wait()
			}
		})
	}
	synctest.Wait()
}

func TestDiallersThatLostTheSameServersQueueAndHoldUpNoOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		crowd := redialCrowd{dial: func(ctx context.Context) (transport.Conn, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}}
		expect := func(attempts, queued int32) {
			t.Helper()
			if crowd.attempts.Load() != attempts || crowd.queued.Load() != queued {
				t.Errorf("%d attempts and %d told that they wait, want %d and %d", crowd.attempts.Load(), crowd.queued.Load(), attempts, queued)
			}
		}
		crowd.redial(ctx, maxRedials, "ours", "a", "b")
		crowd.redial(ctx, 10, "ours", "b", "a")
		expect(maxRedials, 10)
		crowd.redial(ctx, 1, "ours", "c")
		crowd.redial(ctx, 1, "theirs", "a", "b")
		expect(maxRedials+2, 10)

		cancel()
		crowd.running.Wait()
		if left := len(redialQueues.byServers); left != 0 {
			t.Errorf("%d queues outlive their members", left)
		}
	})
}

func TestACrowdSparesAServerThatIsDownAndAllReturnOnceItIsUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 4 * maxRedials
		var up atomic.Bool
		var returned atomic.Int32
		crowd := redialCrowd{dial: func(context.Context) (transport.Conn, error) {
			if !up.Load() {
				return nil, errRefused
			}
			returned.Add(1)
			near, far := transport.Pipe()
			accept(far, nil)
			return near, nil
		}}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		crowd.redial(ctx, size, "ours", "a")
		if made := crowd.attempts.Load(); made != maxRedials {
			t.Errorf("%d attempts were made before the first pause had ended", made)
		}
		time.Sleep(time.Second)
		if queued := crowd.queued.Load(); queued != size-maxRedials {
			t.Errorf("%d were told that they wait, but only %d had no failure of their own", queued, size-maxRedials)
		}
		up.Store(true)
		crowd.running.Wait()
		if returned.Load() != size {
			t.Errorf("%d of %d returned", returned.Load(), size)
		}
	})
}
