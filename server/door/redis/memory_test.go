package redis

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
)

const mib = 1 << 20

// pacedSocket takes so many bytes a second. At 0 it blocks until its context ends.
type pacedSocket struct {
	ctx  context.Context
	rate int
}

func (s pacedSocket) Write(p []byte) (int, error) {
	var taken <-chan time.Time
	if s.rate > 0 {
		taken = time.After(time.Duration(len(p)) * time.Second / time.Duration(s.rate))
	}
	select {
	case <-taken:
		return len(p), nil
	case <-s.ctx.Done():
		return 0, s.ctx.Err()
	}
}

func TestOnlyAConnectionThatHasStoppedReadingIsEvicted(t *testing.T) {
	for _, c := range []struct {
		name          string
		rate          int
		held, evicted bool
	}{
		{name: "reads nothing", evicted: true},
		{name: "reads slowly", rate: 100_000},
		{name: "waits for the server", held: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			memory := budget.New(4 * mib)
			go memory.Run(t.Context())
			var evicted atomic.Bool
			evict := func() { evicted.Store(true) }
			o := &outbox{limit: 32 * mib, account: memory.Reader(budget.DoorsOut, evict), all: new(atomic.Int64),
				overflow: evict, wake: make(chan struct{}, 1), holding: c.held}
			o.send(make(reply, 4*mib))
			go func() { _ = o.writeTo(t.Context(), pacedSocket{t.Context(), c.rate}) }()
			for range 100 {
				memory.Admits(budget.DoorsOut, 100)
				time.Sleep(budget.ReviewEvery)
			}
			if c.held {
				o.send(reply("+PONG\r\n"))
			}
			if evicted.Load() != c.evicted {
				t.Errorf("one that %s was evicted: %v", c.name, evicted.Load())
			}
		})
	}
}

func TestACommandIsChargedAsItArrives(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory, body := budget.New(64*mib), bytes.Repeat([]byte("0123456"), mib)
		script, client := io.Pipe()
		r := newReader(t.Context(), scriptedConn{script: script}, Limits{Patience: time.Minute, CommandBytes: 64 * mib}, memory.Account(budget.DoorsIn))
		r.source.strangerUntil = time.Time{}
		go func() {
			_, _ = r.next()
			r.release()
		}()
		defer client.Close()
		fmt.Fprintf(client, "*1000000\r\n$%d\r\n", len(body))
		for sent := 0; sent < len(body); sent += mib / 2 {
			synctest.Wait()
			if used := int(memory.Total()); used < sent || used > max(budget.Small, 4*sent)+freeBytes {
				t.Errorf("%d bytes are charged for %d", used, sent)
			}
			_, _ = client.Write(body[sent:][:mib/2])
		}
		fmt.Fprint(client, "\r\n")
		synctest.Wait()
		if len(r.args) != 1 || !bytes.Equal(r.args[0], body) {
			t.Error("the argument did not arrive intact")
		}
	})
}
