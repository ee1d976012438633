package transport

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

var errEnough = errors.New("enough")

// beyondEveryBuffer is more than any transport holds for a reader that has stopped.
var beyondEveryBuffer = make([]byte, 32<<20)

func TestLanesKeepTheirBytesInOrderBothWays(t *testing.T) {
	sizes := []int{
		1, 0, 100, idleReadBytes - chunkHeaderBytes, maxRecordBytes - chunkHeaderBytes, maxRecordBytes,
		maxChunkBytes - 1, maxChunkBytes, maxChunkBytes + 1, 3, 256 << 10, 3 << 20, 7,
	}
	var want [laneCount][]byte
	for lane := range want {
		for _, size := range sizes {
			want[lane] = append(want[lane], make([]byte, size)...)
		}
		_, _ = rand.NewChaCha8([32]byte{byte(lane)}).Read(want[lane])
	}
	send := func(c Conn, lane Lane) error {
		rest := want[lane]
		for _, size := range sizes {
			p := bytes.Clone(rest[:size])
			if err := c.Write(lane, p); err != nil {
				return err
			}
			clear(p)
			rest = rest[size:]
		}
		return nil
	}
	overEach(t, kinds, func(t *testing.T, client, server Conn) {
		var writers, readers []<-chan error
		for _, c := range []Conn{client, server} {
			rest := want
			var finished atomic.Int32
			readers = append(readers, receive(c, func(lane Lane, p []byte) error {
				if len(p) == 0 || !bytes.HasPrefix(rest[lane], p) {
					return errors.New("received other bytes than were written")
				}
				rest[lane] = rest[lane][len(p):]
				if len(rest[lane]) == 0 && finished.Add(1) == laneCount {
					return errEnough
				}
				return nil
			}))
			writers = append(writers, start(func() error { return send(c, Control) }), start(func() error { return send(c, Data) }))
		}
		for _, reader := range readers {
			if err := await(t, reader); !errors.Is(err, errEnough) {
				t.Fatal(err)
			}
		}
		for _, writer := range writers {
			check(t, await(t, writer))
		}
	})
}

func TestServerCanSpeakFirstOnDataAlone(t *testing.T) {
	overEach(t, kinds, func(t *testing.T, client, server Conn) {
		check(t, server.Write(Data, []byte("x")))
		err := await(t, receive(client, func(lane Lane, _ []byte) error {
			if lane != Data {
				t.Errorf("arrived on lane %d", lane)
			}
			return errEnough
		}))
		if !errors.Is(err, errEnough) {
			t.Fatal(err)
		}
	})
}

func TestControlPassesALongDataWrite(t *testing.T) {
	overEach(t, kinds, func(t *testing.T, client, server Conn) {
		data := start(func() (err error) {
			for err == nil {
				err = client.Write(Data, beyondEveryBuffer)
			}
			return err
		})
		var dataBytes atomic.Int64
		var control <-chan error
		writeControl := sync.OnceFunc(func() { control = start(func() error { return client.Write(Control, []byte("beat")) }) })
		err := await(t, receive(server, func(lane Lane, p []byte) error {
			switch {
			case lane == Data:
				dataBytes.Add(int64(len(p)))
				writeControl()
				return nil
			case dataBytes.Load()%int64(len(beyondEveryBuffer)) == 0:
				return errors.New("control waited for the end of a data write")
			}
			return errEnough
		}))
		if !errors.Is(err, errEnough) {
			t.Fatal(err)
		}
		check(t, await(t, control))
		client.Close()
		_ = await(t, data)
	})
}

func TestUnreadDataLeavesRoomForControlOverQUIC(t *testing.T) {
	client, server := pair(t, KindQUIC)
	check(t, client.Write(Data, beyondEveryBuffer[:initialLaneWindow]))
	start(func() error { return client.Write(Control, beyondEveryBuffer[:2*initialLaneWindow]) })
	controlDone, controlBytes := make(chan struct{}), 0
	err := await(t, receive(server, func(lane Lane, p []byte) error {
		if lane == Data {
			<-controlDone
		} else if controlBytes += len(p); controlBytes == 2*initialLaneWindow {
			close(controlDone)
			return errEnough
		}
		return nil
	}))
	if !errors.Is(err, errEnough) {
		t.Fatal(err)
	}
}

func TestConnectionCanStillWriteAfterItsHandlerFails(t *testing.T) {
	overEach(t, kinds, func(t *testing.T, client, server Conn) {
		for _, ends := range [][2]Conn{{client, server}, {server, client}} {
			check(t, ends[0].Write(Control, []byte("no")))
			if err := await(t, receive(ends[1], func(Lane, []byte) error { return errEnough })); !errors.Is(err, errEnough) {
				t.Fatal(err)
			}
		}
	})
}

func TestReceiveOutlastsItsCallsOnTheOtherLane(t *testing.T) {
	client, server := pair(t, KindQUIC)
	inData, controlFailed := make(chan struct{}), make(chan struct{})
	dataCallEnded := false
	received := receive(server, func(lane Lane, _ []byte) error {
		if lane == Control {
			close(controlFailed)
			return errEnough
		}
		close(inData)
		<-controlFailed
		server.Close()
		dataCallEnded = true
		return nil
	})
	check(t, client.Write(Data, []byte("d")))
	await(t, inData)
	check(t, client.Write(Control, []byte("c")))
	if err := await(t, received); err == nil || !dataCallEnded {
		t.Fatalf("Receive returned %v while a call was running", err)
	}
}

func TestCloseEndsReceiveAtBothEnds(t *testing.T) {
	closeFirst := func(t *testing.T, closer, other Conn) {
		near, far := receive(closer, discard), receive(other, discard)
		check(t, closer.Close())
		check(t, closer.Close())
		if err := await(t, near); !errors.Is(err, net.ErrClosed) {
			t.Errorf("the end that closed got %v", err)
		}
		if err := await(t, far); !errors.Is(err, io.EOF) {
			t.Errorf("its peer got %v", err)
		}
		if err := closer.Write(Control, []byte("x")); !errors.Is(err, net.ErrClosed) {
			t.Errorf("a later write got %v", err)
		}
	}
	overEach(t, kinds, closeFirst)
	overEach(t, kinds, func(t *testing.T, client, server Conn) { closeFirst(t, server, client) })
}

func TestCloseAtEitherEndUnblocksAWriteThatNobodyReads(t *testing.T) {
	for _, closeWriter := range []bool{true, false} {
		overEach(t, kinds, func(t *testing.T, client, server Conn) {
			written := start(func() error { return client.Write(Data, beyondEveryBuffer) })
			_ = await(t, receive(server, func(Lane, []byte) error { return errEnough }))
			closer := server
			if closeWriter {
				closer = client
			}
			check(t, await(t, start(closer.Close)))
			if await(t, written) == nil {
				t.Fatal("the write succeeded")
			}
		})
	}
}

func TestPeerIsKnownOnlyOverTheNetwork(t *testing.T) {
	overEach(t, kinds, func(t *testing.T, client, server Conn) {
		secured := client.Kind() == KindQUIC || client.Kind() == KindTLS
		if m, ok := client.Peer(); ok != secured || ok && m != node {
			t.Errorf("the client sees %+v, %v", m, ok)
		}
		if m, ok := server.Peer(); ok != secured || ok && m != proxy {
			t.Errorf("the server sees %+v, %v", m, ok)
		}
		if client.Gone() || server.Gone() || client.RemoteAddr() == "" || server.RemoteAddr() == "" {
			t.Error("a live peer is gone or has no address")
		}
	})
}

func TestTryWriteTakesAllOrNothingAndOnlySoMuchForAPeerThatDoesNotRead(t *testing.T) {
	overEach(t, []string{KindQUIC, KindTLS, KindUnix}, func(t *testing.T, client, server Conn) {
		noise, taken := rand.NewChaCha8([32]byte{}), []byte(nil)
		for size := QuickBytes / 2; ; size = 1 + rand.New(noise).IntN(QuickBytes) {
			p := make([]byte, size)
			_, _ = noise.Read(p)
			if !client.(QuickWriter).TryWrite(Control, p) {
				break
			}
			taken = append(taken, p...)
			clear(p)
			if len(taken) > len(beyondEveryBuffer) || client.Kind() == KindQUIC && len(taken) > QuickBytes {
				t.Fatalf("it has taken %d bytes", len(taken))
			}
		}
		if len(taken) == 0 {
			t.Fatal("it took nothing")
		}
		written, rest := start(func() error { return client.Write(Control, []byte("end")) }), append(taken, "end"...)
		err := await(t, receive(server, func(_ Lane, p []byte) error {
			var ok bool
			if rest, ok = bytes.CutPrefix(rest, p); !ok {
				return errors.New("received other bytes than were taken")
			} else if len(rest) == 0 {
				return errEnough
			}
			return nil
		}))
		if !errors.Is(err, errEnough) {
			t.Fatal(err)
		}
		check(t, await(t, written))
	})
}
