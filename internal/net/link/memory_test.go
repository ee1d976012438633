package link

import (
	"bytes"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/internal/wire"
)

const mib = 1 << 20

func deliveryOf(size int) *wire.Deliver {
	all := wire.Ranges{{End: 1}}
	parcel, _ := wire.NewParcel(all, (&wire.Message{Body: make([]byte, size)}).Append(nil))
	return &wire.Deliver{Batch: all[0], Carried: all, Parcel: parcel, Memory: budget.NewBlock(parcel.Memory())}
}

func greetedLink(t *testing.T, conn transport.Conn, fromBelow bool, memory Memory, handle Handler) *Link {
	l := started(conn, fromBelow, memory, handle)
	l.greeted.Store(true)
	t.Cleanup(l.Close)
	return l
}

func TestLinksShareTheChargeForADeliveryUntilItIsWrittenOrTheyEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory, delivery := budget.New(64*mib), deliveryOf(mib)
		expect := func(when string, mebibytes int64) {
			t.Helper()
			synctest.Wait()
			if used := memory.Total(); used/mib != mebibytes || mebibytes == 0 && used != 0 {
				t.Fatalf("%s, %d bytes are charged", when, used)
			}
		}
		var links []*Link
		var fars []transport.Conn
		for range 3 {
			near, far := transport.Pipe()
			l := greetedLink(t, near, true, Memory{Unsent: memory.Account(budget.Sending)}, ignore)
			l.Send(delivery)
			links, fars = append(links, l), append(fars, far)
		}
		expect("for three links", 1)
		links[0].Send(deliveryOf(mib))
		links[0].Send(&wire.Answer{Body: make([]byte, 2*mib)})
		expect("with more behind it on one", 4)
		links[0].Close()
		links[0].Send(delivery)
		greetedLink(t, fars[1], false, Memory{}, ignore)
		expect("when one has ended and one has been read", 1)
		greetedLink(t, fars[2], false, Memory{}, ignore)
		expect("when all is written", 0)
	})
}

// upload is a put that is being sent to a link.
type upload struct {
	near    transport.Conn
	rest    []byte
	evicted chan error
	arrived atomic.Bool
}

// beginUpload sends so many bytes of a put. A trusted sender is never evicted.
func beginUpload(t *testing.T, memory *budget.Budget, size, sent int, trusted bool) *upload {
	batch := bytes.Repeat([]byte("0123456"), size/7)
	var frame wire.Encoder
	frame.Frame(&wire.Put{Seq: 1, Count: 1, Batch: batch})
	near, far := transport.Pipe()
	u := &upload{near: near, rest: frame.Bytes(), evicted: make(chan error, 1)}
	charges := Memory{Budget: memory}
	if !trusted {
		charges.Evict = func(reason error) {
			u.evicted <- reason
			far.Close()
		}
	}
	greetedLink(t, far, true, charges, func(_ *Link, f wire.Frame) error {
		u.arrived.Store(bytes.Equal(f.(*wire.Put).Batch, batch))
		return nil
	})
	u.send(sent)
	return u
}

func (u *upload) send(size int) {
	size = min(size, len(u.rest))
	for piece := range slices.Chunk(u.rest[:size], 50_000) {
		_ = u.near.Write(transport.Data, piece)
	}
	u.rest = u.rest[size:]
	synctest.Wait()
}

func (u *upload) eviction() error {
	select {
	case reason := <-u.evicted:
		return reason
	default:
		return nil
	}
}

func TestAClientsFrameIsChargedAsItArrives(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory := budget.New(96 * mib)
		u := beginUpload(t, memory, 16*mib, 100, false)
		for sent := 100; len(u.rest) > 0; sent += 100_000 {
			if used := int(memory.Total()); used < sent-100 || used > max(budget.Small, 4*sent) {
				t.Fatalf("%d bytes are charged for %d", used, sent)
			}
			u.send(100_000)
		}
		if !u.arrived.Load() || memory.Total() != 0 {
			t.Fatalf("arrived intact: %v, and %d bytes are left", u.arrived.Load(), memory.Total())
		}
	})
}

func TestAnUploadMustKeepUpARateOnlyWhenOthersNeedItsMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory := budget.New(8 * mib)
		trickling, steady := beginUpload(t, memory, 16*mib, 15*mib, false), beginUpload(t, memory, 32*mib, 9*mib, false)
		proxy := beginUpload(t, memory, 16*mib, 100, true)
		pass := func(seconds int, othersWait bool) {
			for range seconds * 10 {
				trickling.send(1)
				steady.send(budget.SlowestUpload / 10)
				if othersWait {
					memory.Admits(budget.Receiving, mib)
				}
				memory.Review()
			}
		}
		pass(9, true)
		pass(30, false)
		if memory.Evictions() > 0 {
			t.Fatal("it was evicted early, or for nobody")
		}
		pass(1, true)
		if err := trickling.eviction(); !errors.Is(err, errStalledUpload) {
			t.Fatalf("the one that trickles ended with %v", err)
		}
		steady.send(32 * mib)
		proxy.send(16 * mib)
		if !steady.arrived.Load() || !proxy.arrived.Load() || memory.Total() != 0 {
			t.Fatalf("the steady one arrived: %v; the proxy's: %v; %d bytes are left", steady.arrived.Load(), proxy.arrived.Load(), memory.Total())
		}
	})
}

func TestWithoutRoomTheSlowestUploadEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory := budget.New(64 * mib)
		larger, slower := beginUpload(t, memory, 40*mib, 11*mib, false), beginUpload(t, memory, 36*mib, 10*mib, false)
		if err := beginUpload(t, memory, 41*mib, 100, false).eviction(); !errors.Is(err, errNoRoomToRead) {
			t.Fatalf("a larger one, beside two that keep up, ended with %v", err)
		}
		if !beginUpload(t, memory, mib, 2*mib, true).arrived.Load() || memory.Evictions() > 0 {
			t.Fatal("a proxy's put should arrive at nobody's cost")
		}
		for range 2 {
			larger.send(mib)
			memory.Review()
		}
		if !beginUpload(t, memory, 300<<10, mib, false).arrived.Load() {
			t.Error("the new link's put did not arrive")
		}
		if slow, large := slower.eviction(), larger.eviction(); !errors.Is(slow, errStalledUpload) || large != nil {
			t.Errorf("the slower ended with %v, and the larger with %v", slow, large)
		}
	})
}

// slowConn writes 100 KB a second.
type slowConn struct{ transport.Conn }

func (c slowConn) Write(lane transport.Lane, p []byte) error {
	time.Sleep(time.Duration(len(p)) * time.Second / 100_000)
	return c.Conn.Write(lane, p)
}

func TestASlowSteadyReaderIsNotTakenToHaveStopped(t *testing.T) {
	for name, pressureAfter := range map[string]time.Duration{"from the start": 0, "all of a sudden": 5 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			memory := budget.New(8 * mib)
			go memory.Run(t.Context())
			near, far := transport.Pipe()
			l := greetedLink(t, slowConn{near}, true, Memory{Unsent: memory.Reader(budget.Sending, func() {})}, ignore)
			greetedLink(t, far, false, Memory{}, ignore)
			others := memory.Account(budget.Sending)
			time.AfterFunc(pressureAfter, func() { others.Add(6 * mib) })
			synctest.Wait()
			l.Send(deliveryOf(2 * mib))
			for l.Backlog() > 0 {
				others.Accepts(budget.NewBlock(100))
				time.Sleep(budget.ReviewEvery / 2)
			}
			if memory.Evictions() > 0 {
				t.Errorf("with memory short %s, it was evicted", name)
			}
		})
	}
}

func TestALinkInsideAServerWaitsForRoomForItsCopyAndOutlastsTheWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory, hog := budget.New(8*mib), budget.NewBlock(8*mib)
		copies := memory.Account(budget.DoorsOut)
		copies.Hold(hog)
		near, far := transport.Pipe()
		frames := make(chan wire.Frame, 1)
		door := greetedLink(t, far, false, Memory{Copies: copies}, func(_ *Link, f wire.Frame) error { frames <- f; return nil })
		server := greetedLink(t, near, true, Memory{}, ignore)
		door.watch.begin(5 * time.Second)
		server.watch.begin(5 * time.Second)
		server.Send(deliveryOf(mib))
		time.Sleep(time.Minute)
		if len(frames) > 0 {
			t.Fatal("it was read without room")
		}
		copies.Drop(hog)
		time.Sleep(time.Second)
		if len(frames) != 1 || memory.Total() != 0 {
			t.Fatalf("with room, %d frames came, and %d bytes are left", len(frames), memory.Total())
		}
	})
}
