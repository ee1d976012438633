// Package roster is what a node remembers of the cluster's proxies: the latest report of each, in memory only.
// Rosters can be merged in any order, so nodes share theirs without agreeing on anything. Start with Roster.Proxies,
// which decides from the reports who is up and who is missing.
package roster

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
	// MaxProxies bounds a roster. Each start of a proxy counts until it is forgotten.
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

// Roster is safe to share. The zero value is empty.
type Roster struct {
	mu      sync.Mutex
	records map[wire.ProxyID]record
	// size is the sum of the reports' sizes.
	size int
}

// Add keeps a report, unless it has a later one of that proxy. If the roster is full, it forgets the proxies
// that are not up, beginning with the longest silent. It reports false if that makes no room.
func (r *Roster) Add(entry Entry) (kept bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	next := record{entry.Report.Trimmed(), time.Now().Add(-entry.Silence)}
	last, known := r.records[next.ID]
	if known && (last.Stopped || last.Uptime >= next.Uptime && !next.Stopped) {
		return true
	}
	r.forget(next.ID)
	for r.size+next.size() > MaxProxies {
		if !r.forgetLongestSilent(next.heard) {
			// A proxy that is known keeps its place, which is all that it needs if it lists no others.
			next.OlderChildren = nil
			break
		}
	}
	if r.size+next.size() > MaxProxies {
		return false
	}
	if r.records == nil {
		r.records = map[wire.ProxyID]record{}
	}
	r.records[next.ID] = next
	r.size += next.size()
	return true
}

func (r *Roster) forget(id wire.ProxyID) {
	if known, found := r.records[id]; found {
		r.size -= known.size()
		delete(r.records, id)
	}
}

// forgetLongestSilent reports false unless some proxy is not up, and was last heard no later than a given time.
func (r *Roster) forgetLongestSilent(latest time.Time) (found bool) {
	var longest wire.ProxyID
	for id, known := range r.records {
		if !known.heard.After(latest) && !known.up() {
			longest, latest, found = id, known.heard, true
		}
	}
	if found {
		r.forget(longest)
	}
	return found
}

// current forgets the proxies whose time is over, and lists the others, the longest silent first.
func (r *Roster) current() []record {
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, known := range r.records {
		if time.Since(known.heard) >= ForgetAfter {
			r.forget(id)
		}
	}
	return slices.SortedFunc(maps.Values(r.records), heardFirst)
}

// Entries is the whole roster, for another to Add.
func (r *Roster) Entries() (entries []Entry) {
	for _, known := range r.current() {
		entries = append(entries, Entry{known.Report, time.Since(known.heard)})
	}
	return entries
}
