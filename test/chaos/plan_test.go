//go:build unix

package chaos

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

type faultKind string

const (
	kill       faultKind = "kill -9"
	terminate  faultKind = "SIGTERM"
	freeze     faultKind = "SIGSTOP"
	wipe       faultKind = "wipe"
	partition  faultKind = "partition"
	oneWay     faultKind = "one-way partition"
	packetLoss faultKind = "packet loss"
	blockedUDP faultKind = "blocked UDP"
)

// Faults are dealt from a shuffled deck, so that a short run has several kinds and a long one has all.
var (
	processDeck = []faultKind{kill, kill, kill, terminate, terminate, freeze, freeze, wipe}
	networkDeck = []faultKind{partition, partition, oneWay, oneWay, packetLoss, blockedUDP}
)

type fault struct {
	kind faultKind
	// victims are in the order of serverNames, which is the order in which they are locked.
	victims []string
	// drops and detail are for a fault of the network.
	drops  []drop
	detail string
	// lasts may exceed untilNext, and then faults overlap.
	lasts, untilNext time.Duration
}

func (f fault) String() string {
	return fmt.Sprintf("%s of %s%s, for %v", f.kind, strings.Join(f.victims, "+"), f.detail, f.lasts.Round(time.Millisecond))
}

// planner draws faults from its seed alone.
type planner struct {
	random          *rand.Rand
	deck, remaining []faultKind
	drawn           int
	// haste divides every time, so that a short run has more than two or three faults.
	haste time.Duration
	// spared are servers that are never ended.
	spared []string
}

func newPlanner(seed uint64, duration time.Duration, hasNetwork bool) *planner {
	p := &planner{random: rand.New(rand.NewPCG(seed, 0)), deck: processDeck, haste: 1}
	if hasNetwork {
		p.deck = slices.Concat(processDeck, networkDeck)
	}
	if duration < time.Minute {
		p.haste = 3
	}
	return p
}

func (p *planner) next() fault {
	if len(p.remaining) == 0 {
		p.remaining = slices.Clone(p.deck)
		p.random.Shuffle(len(p.remaining), func(i, j int) { p.remaining[i], p.remaining[j] = p.remaining[j], p.remaining[i] })
	}
	f := fault{kind: p.remaining[0], victims: p.victims(), untilNext: p.between(3*time.Second, 6*time.Second)}
	p.remaining = p.remaining[1:]
	// Even the shortest run must see every node start from its disk, once there is something there.
	p.drawn++
	if p.drawn == 2 {
		f.kind, f.victims = kill, nodeNames
	}
	// Some faults end before anybody has noticed, some during an election, and some after every timeout.
	f.lasts = p.between(0, oneOf(p, time.Second, 5*time.Second, 10*time.Second, 10*time.Second))

	switch f.kind {
	case wipe:
		f.victims, f.lasts = p.some(nodeNames, 1), f.lasts/4
	case partition, oneWay:
		p.planCut(&f)
	case packetLoss:
		percent := oneOf(p, 2, 10, 25, 50)
		f.drops, f.detail = lose(f.victims, percent), fmt.Sprintf(" at %d%%", percent)
	case blockedUDP:
		f.drops = blockUDP(f.victims)
	}
	if f.kind == kill || f.kind == terminate || f.kind == wipe {
		if others := without(f.victims, p.spared); len(others) > 0 {
			f.victims = others
		} else {
			f.kind = freeze
		}
	}
	return f
}

func (p *planner) victims() []string {
	switch roll := p.random.IntN(100); {
	case roll < 45:
		return p.some(nodeNames, 1)
	case roll < 65:
		return p.some(proxyNames, 1)
	case roll < 78:
		return slices.Concat(p.some(nodeNames, 1), p.some(proxyNames, 1))
	case roll < 90:
		return p.some(nodeNames, 2)
	}
	return nodeNames
}

// planCut parts the victims from everybody, or from only some: a node that has lost its peers may keep its clients.
func (p *planner) planCut(f *fault) {
	others := without(hostNames, f.victims)
	if peers := without(nodeNames, f.victims); len(peers) > 0 {
		others = oneOf(p, others, peers, peers, p.some(peers, 1), p.some(others, 3))
	}
	outward, inward, names := cut(f.victims, others), cut(others, f.victims), strings.Join(others, "+")
	switch {
	case f.kind == partition:
		f.drops, f.detail = slices.Concat(outward, inward), " from "+names
	case oneOf(p, true, false):
		f.drops, f.detail = outward, ", unheard by "+names
	default:
		f.drops, f.detail = inward, ", deaf to "+names
	}
}

// some keeps the order of the names.
func (p *planner) some(names []string, count int) (chosen []string) {
	for _, i := range slices.Sorted(slices.Values(p.random.Perm(len(names))[:count])) {
		chosen = append(chosen, names[i])
	}
	return chosen
}

func (p *planner) between(least, most time.Duration) time.Duration {
	return (least + time.Duration(p.random.Int64N(int64(most-least)))) / p.haste
}

func oneOf[T any](p *planner, choices ...T) T { return choices[p.random.IntN(len(choices))] }
