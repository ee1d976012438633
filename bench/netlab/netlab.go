// Package netlab builds networks out of Linux namespaces. It does so only in a process that Self has put in namespaces of
// its own, so the machine's network is never touched, and all of it goes when that process ends.
package netlab

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/ramify-mq/ramify/cmd/ramify/launch"
)

// device is the name of every host's one interface.
const device = "wire"

// Check says what this machine lacks.
func Check() error {
	if runtime.GOOS != "linux" {
		return errors.New("network namespaces need Linux: name other groups")
	}
	if _, err := exec.LookPath("ip"); err != nil {
		return errors.New("ip is missing: install Debian's package iproute2, and put it on PATH")
	}
	return nil
}

// ip runs some of that program's commands, in a host or else in this process's own namespace.
func ip(host string, commands ...string) error {
	cmd := exec.Command("ip", "-batch", "-")
	if host != "" {
		cmd = exec.Command("ip", "-netns", host, "-batch", "-")
	}
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("ip %s: %w: %s", strings.Join(commands, "; "), err, output)
	}
	return nil
}

func placeIn(host, addr string) launch.Place {
	return launch.Place{Listen: addr + ":0", Wrapper: []string{"ip", "netns", "exec", host}}
}

// Switched gives each named process a host of its own, on one bridge with this process.
func Switched(names ...string) (func(name string) launch.Place, error) {
	if err := begin(); err != nil {
		return nil, err
	}
	if err := ip("", "link add switch type bridge", "addr add 10.0.0.1/24 dev switch", "link set switch up"); err != nil {
		return nil, err
	}
	places := map[string]launch.Place{}
	for i, host := range names {
		addr := fmt.Sprintf("10.0.0.%d", i+2)
		places[host] = placeIn(host, addr)
		err := ip("", "netns add "+host, "link add "+host+" type veth peer name "+device+" netns "+host, "link set "+host+" master switch up")
		if err == nil {
			// With segmentation left to the interface, it would count one header for many packets.
			err = ip(host, "link set lo up", "addr add "+addr+"/24 dev "+device, "link set "+device+" gso_max_segs 1 up")
		}
		if err != nil {
			return nil, err
		}
	}
	return func(name string) launch.Place { return places[name] }, nil
}

// SentBytes is the kernel's count of all that has left the host of a process, with Ethernet's headers.
func SentBytes(pid int) (uint64, error) {
	const sentBytesColumn = 8
	path := fmt.Sprintf("/proc/%d/net/dev", pid)
	counters, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	_, line, _ := strings.Cut(string(counters), " "+device+":")
	if columns := strings.Fields(line); len(columns) > sentBytesColumn {
		return strconv.ParseUint(columns[sentBytesColumn], 10, 64)
	}
	return 0, fmt.Errorf("%s has no interface %s", path, device)
}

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
