package memnet

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
)

// Anyone stands for every host. Any other pattern that ends in a star stands for the hosts whose names begin so.
const Anyone = "*"

// latency is the least that a sound link takes, one way.
const latency = time.Millisecond

var errReset = errors.New("connection reset")

// Heal takes a fault away.
type Heal func()

// route is what is wrong with the way from one host to another.
type route struct {
	blocked, cut bool
	delay        time.Duration
	drops        []func(wire.Frame) bool
}

type fault struct {
	from, to string
	spoil    func(*route)
}

func matches(pattern, host string) bool {
	prefix, open := strings.CutSuffix(pattern, "*")
	return pattern == host || open && strings.HasPrefix(host, prefix)
}

func (n *Network) route(from, to string) route {
	if len(n.faults) == 0 {
		return route{}
	}
	var r route
	for _, f := range n.faults {
		if matches(f.from, from) && matches(f.to, to) {
			f.spoil(&r)
		}
	}
	return r
}

func (n *Network) add(faults ...*fault) Heal {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.faults = append(n.faults, faults...)
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.faults = slices.DeleteFunc(n.faults, func(f *fault) bool { return slices.Contains(faults, f) })
		close(n.healed)
		n.healed = make(chan struct{})
		for c := range n.conns {
			c.wakeReader()
		}
	}
}

func block(r *route) { r.blocked = true }
func cut(r *route)   { r.cut = true }

// Block holds back all that goes one way, even the news of a close. It arrives when the fault is healed.
func (n *Network) Block(from, to string) Heal { return n.add(&fault{from, to, block}) }

// Freeze blocks all that goes to a host or comes from it, which is how a paused process looks to others.
func (n *Network) Freeze(host string) Heal {
	return n.add(&fault{host, Anyone, block}, &fault{Anyone, host, block})
}

// Delay slows one way down. A lane has only so many bytes on their way, so that lowers its throughput too.
func (n *Network) Delay(from, to string, delay time.Duration) Heal {
	return n.add(&fault{from, to, func(r *route) { r.delay += delay }})
}

// Drop loses the frames that lose picks, and leaves their connections up.
// The calls to lose come one at a time, and may not use the network.
func (n *Network) Drop(from, to string, lose func(wire.Frame) bool) Heal {
	return n.add(&fault{from, to, func(r *route) { r.drops = append(r.drops, lose) }})
}

// Watch calls look with each frame as it is sent. The calls come one at a time, and may not use the network.
func (n *Network) Watch(from, to string, look func(wire.Frame)) Heal {
	return n.Drop(from, to, func(f wire.Frame) bool {
		look(f)
		return false
	})
}

// Cut resets the connections between two hosts, at both ends, and refuses new ones.
func (n *Network) Cut(a, b string) Heal {
	heal := n.add(&fault{a, b, cut}, &fault{b, a, cut})
	n.Sever(a, b)
	n.Sever(b, a)
	return heal
}

// Sever resets a host's ends of its connections to a peer. The peer is not told, and meets only silence.
func (n *Network) Sever(host, peer string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for c := range n.conns {
		if matches(host, c.host) && matches(peer, c.far.host) {
			c.end(errReset)
		}
	}
}
