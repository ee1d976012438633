package link

import (
	"bytes"
	"math/rand/v2"
	"net"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/net/transport"
)

func TestALaneIsStarvedOnlyByLossesWithoutAQueueOnALongPath(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		shortest, roundTrip, write, pause time.Duration
		lost                              uint64
		starved                           bool
	}{
		"long and lossy":    {40 * ms, 42 * ms, 100 * ms, 40 * ms, 1, true},
		"without losses":    {40 * ms, 42 * ms, 100 * ms, 0, 0, false},
		"congested":         {40 * ms, 60 * ms, 100 * ms, 0, 1, false},
		"short":             {ms, ms, 100 * ms, 0, 1, false},
		"lightly used":      {40 * ms, 42 * ms, ms / 10, 10 * ms, 1, false},
		"busy now and then": {40 * ms, 42 * ms, 100 * ms, time.Second, 1, false},
	} {
		var w widening
		now, path, starved := time.Now(), transport.Path{ShortestRoundTrip: c.shortest, RoundTrip: c.roundTrip}, false
		for range 10_000 {
			path.PacketsLost += c.lost
			starved = starved || w.starved(path, now, now.Add(c.write))
			now = now.Add(c.write + c.pause)
		}
		if starved != c.starved {
			t.Errorf("%s: starved is %v", name, starved)
		}
	}
}

// overALossyPath relays UDP, with a delay of 20 ms and a loss of 3% each way.
func overALossyPath(t *testing.T, addr string) string {
	type delayed struct {
		due  time.Time
		send func()
	}
	path := make(chan delayed, 10_000)
	pass := func(rng *rand.Rand, packet []byte, send func([]byte)) {
		if packet = bytes.Clone(packet); rng.IntN(100) >= 3 {
			path <- delayed{time.Now().Add(20 * time.Millisecond), func() { send(packet) }}
		}
	}
	go func() {
		for {
			select {
			case packet := <-path:
				time.Sleep(time.Until(packet.due))
				packet.send()
			case <-time.After(time.Second):
				if t.Context().Err() != nil {
					return
				}
			}
		}
	}()
	front := must(net.ListenPacket("udp", "127.0.0.1:0"))
	backs := map[string]net.Conn{}
	relayDown := func(back net.Conn, to net.Addr, rng *rand.Rand) {
		packet := make([]byte, 2048)
		for size, err := back.Read(packet); err == nil; size, err = back.Read(packet) {
			pass(rng, packet[:size], func(p []byte) { _, _ = front.WriteTo(p, to) })
		}
	}
	go func() {
		packet, rng := make([]byte, 2048), rand.New(rand.NewPCG(3, 0))
		for size, from, err := front.ReadFrom(packet); err == nil; size, from, err = front.ReadFrom(packet) {
			back := backs[from.String()]
			if back == nil {
				back = must(net.Dial("udp", addr))
				defer back.Close()
				backs[from.String()] = back
				go relayDown(back, from, rand.New(rand.NewPCG(3, uint64(len(backs)))))
			}
			pass(rng, packet[:size], func(p []byte) { _, _ = back.Write(p) })
		}
	}()
	t.Cleanup(func() { front.Close() })
	return front.LocalAddr().String()
}

func TestEitherEndWidensALinkThatIsStarved(t *testing.T) {
	for _, starved := range []string{"child", "parent"} {
		t.Run(starved, func(t *testing.T) {
			t.Parallel()
			p, rng := newQUICPair(t, overALossyPath), rand.New(rand.NewPCG(3, 1))
			// A close may be lost too.
			defer p.parent.Close()
			sender, arrivals := p.child, p.atParent
			if starved == "parent" {
				sender, arrivals = p.parent, p.atChild
			}
			for last, batches := false, 0; !last; batches++ {
				if batches == 200 {
					t.Fatal("the link was not widened")
				}
				last = sender.stripes.usable.Load()
				batch := noise(rng, 100<<10)
				sender.Send(putOf(batch))
				select {
				case got := <-arrivals:
					if !bytes.Equal(got, batch) {
						t.Fatal("a batch came changed")
					}
				case <-sender.failed:
					t.Fatal(sender.Wait())
				}
			}
		})
	}
}
