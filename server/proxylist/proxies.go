package proxylist

import (
	"cmp"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
)

// Proxy is one that is up, or else missing.
type Proxy struct {
	Entry
	Up bool
}

// Proxies lists the proxies by their places. It leaves out those that have stopped gracefully, and those that have come back as another process.
//
// Names need not differ, so each new process stands in for one earlier process at most. That is the one that ran in its very place,
// if there was any. Otherwise it is a missing one of its name, as when a container moves to another host.
func (l *List) Proxies() (proxies []Proxy) {
	records := l.current()
	pairs := pairing{replaced: map[wire.ProxyID]bool{}, successors: map[wire.ProxyID]bool{}}
	for _, group := range groupBy(records, func(r record) Place { return r.Place }) {
		pairs.pair(group, func(record) bool { return true })
	}
	for _, group := range groupBy(records, func(r record) string { return r.Place.Name }) {
		pairs.pair(group, func(r record) bool { return !r.Stopped && !r.up() })
	}
	for _, known := range records {
		if !known.Stopped && !pairs.replaced[known.ID] {
			proxies = append(proxies, Proxy{Entry{known.Report, time.Since(known.heard)}, known.up()})
		}
	}
	slices.SortFunc(proxies, func(a, b Proxy) int {
		return cmp.Or(a.Report.Place.compare(b.Report.Place), cmp.Compare(a.Report.ID, b.Report.ID))
	})
	return proxies
}

// compare orders places by name, host and address.
func (p Place) compare(other Place) int {
	return cmp.Or(cmp.Compare(p.Name, other.Name), cmp.Compare(p.Host, other.Host), cmp.Compare(p.Addr, other.Addr))
}

func groupBy[Key comparable](records []record, key func(record) Key) map[Key][]record {
	groups := map[Key][]record{}
	for _, r := range records {
		groups[key(r)] = append(groups[key(r)], r)
	}
	return groups
}

// pairing has the processes that another has replaced, and those that have replaced one.
type pairing struct{ replaced, successors map[wire.ProxyID]bool }

// pair gives each replaceable process of a group the first successor that started after its last report.
// The group has the longest silent first.
func (p pairing) pair(group []record, replaceable func(record) bool) {
	starts := slices.SortedFunc(slices.Values(group), func(a, b record) int { return a.started().Compare(b.started()) })
	for _, earlier := range group {
		if p.replaced[earlier.ID] || !replaceable(earlier) {
			continue
		}
		for len(starts) > 0 && (p.successors[starts[0].ID] || !starts[0].started().After(earlier.heard)) {
			starts = starts[1:]
		}
		if len(starts) == 0 {
			return
		}
		p.replaced[earlier.ID] = true
		p.successors[starts[0].ID] = true
	}
}
