package link

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/transport"
	"github.com/ramify-mq/ramify/internal/wire"
)

const mib = 1 << 20

func deliveryOf(size int) *wire.Deliver {
	all := wire.Ranges{{End: 1}}
	parcel, _ := wire.NewParcel(all, (&wire.Message{Body: make([]byte, size)}).Append(nil))
	return &wire.Deliver{Batch: all[0], Carried: all, Parcel: parcel, Memory: budget.NewBlock(parcel.Memory())}
}

func greetedLink(t *testing.T, conn transport.Conn, fromBelow bool, memory Memory, handle Handler) *Link {
	l := start(conn, fromBelow, memory, handle)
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

// beginUpload sends the start of a put.
func beginUpload(t *testing.T, memory *budget.Budget, size int) *Link {
	near, far := transport.Pipe()
	l := greetedLink(t, far, true, Memory{Budget: memory}, ignore)
	var frame wire.Encoder
	frame.Frame(&wire.Put{Count: 1, Batch: make([]byte, size)})
	for piece := range frame.Pieces {
		_ = near.Write(transport.Data, piece)
		break
	}
	synctest.Wait()
	return l
}

func TestUnfinishedFramesAreChargedAndCannotTakeAllMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory := budget.New(96 * mib)
		go memory.Run(t.Context())
		smaller, larger := beginUpload(t, memory, 40*mib), beginUpload(t, memory, 60*mib)
		if used := memory.Used(budget.Receiving) / mib; used != 100 {
			t.Fatalf("%d MiB are charged", used)
		}
		time.Sleep(time.Minute)
		if err := beginUpload(t, memory, mib).Wait(); !errors.Is(err, errNoRoomToRead) {
			t.Fatalf("a further one ended with %v", err)
		}
		if err := larger.Wait(); !errors.Is(err, errStalledUpload) {
			t.Fatalf("the one that held most ended with %v", err)
		}
		smaller.Close()
		if err := smaller.Wait(); !errors.Is(err, errClosed) || memory.Total() != 0 {
			t.Fatalf("the other ended with %v, and %d bytes are left", err, memory.Total())
		}
	})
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
