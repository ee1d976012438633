package link

import (
	"bytes"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/internal/wire"
)

func carrying(payload []byte) wire.Frame {
	return &wire.Fetched{Entries: []wire.Entry{{Data: payload}}}
}

// overAPipe gives a test a link, and a function that returns the frames which have since come to its far end.
func overAPipe(t *testing.T, test func(l *Link, arrived func() []wire.Frame)) {
	synctest.Test(t, func(t *testing.T) {
		near, far := transport.Pipe()
		frames := make(chan wire.Frame, 100)
		sender := started(near, false, Memory{}, nil)
		receiver := started(far, false, Memory{}, func(_ *Link, f wire.Frame) error { frames <- f; return nil })
		receiver.greeted.Store(true)
		defer receiver.Close()
		defer sender.Close()
		test(sender, func() (all []wire.Frame) {
			for synctest.Wait(); len(frames) > 0; {
				all = append(all, <-frames)
			}
			return all
		})
	})
}

func TestAHeldFrameGoesAtReleaseOrWithOthers(t *testing.T) {
	overAPipe(t, func(l *Link, arrived func() []wire.Frame) {
		expect := func(when string, want int) {
			t.Helper()
			if got := len(arrived()); got != want {
				t.Fatalf("%s, %d frames came and not %d", when, got, want)
			}
		}
		small := carrying([]byte{1})
		l.Hold(small)
		expect("while held", 0)
		l.Release()
		expect("at the release", 1)
		l.Hold(small)
		l.Send(small)
		expect("with a frame that was sent", 2)
		l.Hold(small)
		l.Hold(carrying(make([]byte, worthAWriteBytes)))
		expect("once worth a write", 2)
		for range 2 {
			l.SendSoon(&wire.Grant{})
			l.SendSoon(&wire.Grant{})
			expect("before soon", 0)
			time.Sleep(soon)
			expect("soon", 2)
		}
	})
}

func TestPayloadsArriveWholeWhetherGatheredOrWrittenDirectly(t *testing.T) {
	overAPipe(t, func(l *Link, arrived func() []wire.Frame) {
		noise := rand.NewChaCha8([32]byte{})
		for _, size := range []int{1, gatherBytes - 1, gatherBytes, 2 * gatherBytes, maxWriteBytes + gatherBytes + 1, 5 * maxWriteBytes} {
			batch := make([]byte, size)
			_, _ = noise.Read(batch)
			l.Send(carrying(batch))
			if got := arrived(); len(got) != 1 || !bytes.Equal(got[0].(*wire.Fetched).Entries[0].Data, batch) || l.Backlog() != 0 {
				t.Fatalf("a payload of %d bytes came changed, in %d frames, and left a backlog of %d", size, len(got), l.Backlog())
			}
		}
	})
}
