// Package proxylist is what a node remembers of the cluster's proxies: the latest report of each, in memory only.
// Lists can be merged in any order, so nodes share theirs without agreeing on anything. Start with List.Proxies,
// which decides from the reports who is up and who is missing.
package proxylist

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	// ReportEvery is how often a proxy reports.
	ReportEvery = 2 * time.Second
	// MissingAfter is the silence after which a proxy is missing. It outlasts the move of a proxy from a frozen parent to another.
	MissingAfter = 10 * time.Second
	// ForgetAfter is the silence after which a proxy is forgotten.
	ForgetAfter = time.Hour
	// MaxProxies bounds a list. Each start of a proxy counts until it is forgotten.
	MaxProxies = 4096
)

// Entry is a report on its way from one node to another.
type Entry struct {
	Report Report `msgpack:"report"`
	// Silence is the time since the report reached the cluster.
	Silence time.Duration `msgpack:"silence_ns"`
}

// record is a report, with when it reached the cluster by this process's monotonic clock.
type record struct {
	Report
	heard time.Time
}

func (r record) started() time.Time { return r.heard.Add(-r.Uptime) }

func (r record) up() bool { return !r.Stopped && time.Since(r.heard) < MissingAfter }

func heardFirst(a, b record) int { return a.heard.Compare(b.heard) }

// List is safe to share. The zero value is empty.
type List struct {
	mu      sync.Mutex
	records map[wire.ProxyID]record
}

// Add keeps a report, unless it has a later one of that proxy. If the list is full, it forgets the longest silent
// of the proxies that are not up. It reports false if there is none.
func (l *List) Add(entry Entry) (kept bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	next := record{entry.Report.Trimmed(), time.Now().Add(-entry.Silence)}
	last, known := l.records[next.ID]
	if known && (last.Stopped || last.Uptime >= next.Uptime && !next.Stopped) {
		return true
	}
	if !known && len(l.records) == MaxProxies && !l.forgetLongestSilent(next.heard) {
		return false
	}
	if l.records == nil {
		l.records = map[wire.ProxyID]record{}
	}
	l.records[next.ID] = next
	return true
}

// forgetLongestSilent reports false unless some proxy is not up, and was last heard no later than a given time.
func (l *List) forgetLongestSilent(latest time.Time) (found bool) {
	var longest wire.ProxyID
	for id, known := range l.records {
		if !known.heard.After(latest) && !known.up() {
			longest, latest, found = id, known.heard, true
		}
	}
	if found {
		delete(l.records, longest)
	}
	return found
}

// current forgets the proxies whose time is over, and lists the others, the longest silent first.
func (l *List) current() []record {
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, known := range l.records {
		if time.Since(known.heard) >= ForgetAfter {
			delete(l.records, id)
		}
	}
	return slices.SortedFunc(maps.Values(l.records), heardFirst)
}

// Entries is the whole list, for another to Add.
func (l *List) Entries() (entries []Entry) {
	for _, known := range l.current() {
		entries = append(entries, Entry{known.Report, time.Since(known.heard)})
	}
	return entries
}
