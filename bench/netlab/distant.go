package netlab

import (
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"github.com/ramify-mq/ramify/cmd/ramify/launch"
)

const (
	nearAddr, farAddr = "10.0.1.1", "10.0.1.2"
	mtu               = 1500
	// maxInFlight is the packets that a link holds in each direction. Beyond it, and as many in the kernel, they are lost.
	maxInFlight = 16384
)

// Link is what happens to packets, in each direction. It has no limit on bandwidth.
type Link struct {
	Delay time.Duration
	// Loss is the chance that a packet is dropped, from 0 to 1.
	Loss float64
	// Congestion is TCP's algorithm at both ends: "cubic" or "bbr", for example.
	Congestion string
}

// Distant makes one host, which this process reaches over the link. It carries the packets itself, since not every
// kernel has netem.
func Distant(link Link) (launch.Place, error) {
	if err := begin(); err != nil {
		return launch.Place{}, err
	}
	near, nearErr := openTunnel("near")
	far, farErr := openTunnel(device)
	if err := cmp.Or(nearErr, farErr); err != nil {
		return launch.Place{}, err
	}
	go link.carry(near, far)
	go link.carry(far, near)
	configure := func(host, device, addr, otherAddr string) error {
		return ip(host, "link set lo up", "addr add "+addr+"/32 dev "+device,
			fmt.Sprintf("link set %s mtu %d txqueuelen %d up", device, mtu, maxInFlight),
			"route add "+otherAddr+" dev "+device+" congctl "+link.Congestion)
	}
	return placeIn("far", farAddr), cmp.Or(
		ip("", "netns add far", "link set "+device+" netns far"),
		configure("", "near", nearAddr, farAddr),
		configure("far", device, farAddr, nearAddr))
}

// carry keeps the packets' order. It returns when it can read no more, and has passed on the last.
func (l Link) carry(from io.Reader, to io.Writer) {
	type packet struct {
		due  time.Time
		data []byte
	}
	inFlight := make(chan packet, maxInFlight)
	go func() {
		defer close(inFlight)
		for {
			data := make([]byte, mtu)
			n, err := from.Read(data)
			if err != nil {
				return
			}
			if rand.Float64() >= l.Loss {
				inFlight <- packet{time.Now().Add(l.Delay), data[:n]}
			}
		}
	}()
	for p := range inFlight {
		time.Sleep(time.Until(p.due))
		// An interface that is not up yet refuses a packet, which is then lost like any other.
		_, _ = to.Write(p.data)
	}
}
