package link

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/internal/wire"
)

func TestFramesAreFoundHoweverTheirBytesAreCut(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	var e wire.Encoder
	var want, got [][]byte
	for range 200 {
		want = append(want, bytes.Repeat([]byte{byte(len(want))}, rng.IntN(2000)))
		e.Frame(&wire.Put{Seq: 1, Count: 1, Batch: want[len(want)-1]})
	}
	var a assembler
	for stream := e.Bytes(); len(stream) > 0; {
		n := min(len(stream), 1+rng.IntN(1<<rng.IntN(13)))
		err := a.take(stream[:n], 3000, func(f wire.Frame) error {
			got = append(got, f.(*wire.Put).Batch)
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		clear(stream[:n])
		stream = stream[n:]
	}
	if !slices.EqualFunc(got, want, bytes.Equal) {
		t.Fatalf("got %d frames of %d, or other bytes", len(got), len(want))
	}
}

// started makes a link without a greeting.
func started(conn transport.Conn, fromBelow bool, memory Memory, handle Handler) *Link {
	l := newLink(conn, nil, fromBelow, memory)
	l.start(handle, nil)
	return l
}

func accept(conn transport.Conn, refusal error) *Link {
	return Greeter{
		Admit: func(*Link, *wire.Hello) (Handler, error) {
			return func(*Link, wire.Frame) error { return nil }, refusal
		},
		Admitted: func(*Link) {},
	}.Accept(conn)
}

// mutable can be made to swallow what is written to it.
type mutable struct {
	transport.Conn
	muted chan struct{}
}

func (m mutable) Write(lane transport.Lane, p []byte) error {
	select {
	case <-m.muted:
		return nil
	default:
		return m.Conn.Write(lane, p)
	}
}

func TestAnIdleLinkLivesAndASilentOneEndsAtItsTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := transport.Pipe()
		parent, muted := accept(far, nil), make(chan struct{})
		child, err := greet(t.Context(), newLink(mutable{near, muted}, nil, false, Memory{}), wire.Hello{Timeout: time.Second}, nil)
		if err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Hour)
		close(muted)
		since := time.Now()
		err = parent.Wait()
		if waited := time.Since(since); !strings.Contains(err.Error(), "nothing was heard") || waited < 700*time.Millisecond || waited > 1200*time.Millisecond {
			t.Fatalf("after %v: %v", waited, err)
		}
		_ = child.Wait()
	})
}

func TestAStrangerGetsLittleRoomAndLittleTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := transport.Pipe()
		parent := accept(far, nil)
		if _, err := greet(t.Context(), newLink(near, nil, false, Memory{}), wire.Hello{Token: strings.Repeat("x", wire.MaxHelloFrame)}, nil); err == nil {
			t.Error("an oversized greeting was welcomed")
		}
		if err := parent.Wait(); !errors.Is(err, wire.ErrMalformed) {
			t.Errorf("an oversized greeting gave %v", err)
		}

		_, far = transport.Pipe()
		if err := accept(far, nil).Wait(); !errors.Is(err, errNoGreeting) {
			t.Errorf("no greeting gave %v", err)
		}

		near, far = transport.Pipe()
		parent = accept(far, model.Errorf(model.CodeUnauthorized, "no"))
		if _, err := greet(t.Context(), newLink(near, nil, false, Memory{}), wire.Hello{}, nil); model.AsError(err).Code != model.CodeUnauthorized {
			t.Errorf("a refusal arrived as %v", err)
		}
		_ = parent.Wait()
	})
}
