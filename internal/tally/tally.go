// Package tally has the counters behind the metrics. One loop owns each [Traffic] and [Durations], and a scrape reads them in that loop,
// so the path of a message takes no lock and no atomic operation for them. [Quota] and [Longest] are shared.
package tally

import (
	"slices"
	"time"
)

// Other stands for the domains that are past a limit. No domain can have this name.
const Other = "(other)"

// maxDomains bounds a Book, which remembers removed domains too.
const maxDomains = 10_000

// Traffic is what one process has done with one domain's messages.
type Traffic struct {
	// The primary counts these. A message counts once for each app that acks, fails or loses it.
	Put, PutBytes, Refused             uint64
	Acked, Released, Rejected, Crashed uint64
	Dead, Expired                      uint64
	// Delivered counts only at the last hop, and SentBytes and Dropped at every hop.
	Delivered, SentBytes, Dropped uint64
	// Every hop of a stream or a state queue counts these, for its own cache and its own readers.
	CacheHits, CacheMisses   uint64
	LeftBehind, Gaps, Lapses uint64
}

// Add adds another's counts.
func (t *Traffic) Add(o *Traffic) {
	t.Put, t.PutBytes, t.Refused = t.Put+o.Put, t.PutBytes+o.PutBytes, t.Refused+o.Refused
	t.Acked, t.Released, t.Rejected, t.Crashed = t.Acked+o.Acked, t.Released+o.Released, t.Rejected+o.Rejected, t.Crashed+o.Crashed
	t.Dead, t.Expired = t.Dead+o.Dead, t.Expired+o.Expired
	t.Delivered, t.SentBytes, t.Dropped = t.Delivered+o.Delivered, t.SentBytes+o.SentBytes, t.Dropped+o.Dropped
	t.CacheHits, t.CacheMisses = t.CacheHits+o.CacheHits, t.CacheMisses+o.CacheMisses
	t.LeftBehind, t.Gaps, t.Lapses = t.LeftBehind+o.LeftBehind, t.Gaps+o.Gaps, t.Lapses+o.Lapses
}

// Book has the traffic counters of each domain, by its name.
type Book map[string]*Traffic

// Of returns a domain's counters, which the caller may keep. Domains beyond maxDomains share those of Other.
func (b Book) Of(domain string) *Traffic {
	if t := b[domain]; t != nil {
		return t
	}
	if len(b) >= maxDomains && domain != Other {
		return b.Of(Other)
	}
	b[domain] = new(Traffic)
	return b[domain]
}

// Bounds is the upper ends of the buckets of Durations.
var Bounds = [...]time.Duration{
	250 * time.Microsecond, 500 * time.Microsecond, time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond, 10 * time.Millisecond,
	25 * time.Millisecond, 50 * time.Millisecond, 100 * time.Millisecond, 250 * time.Millisecond, time.Second, 4 * time.Second,
}

// Durations is a histogram. Its last bucket has what is above all Bounds.
type Durations struct {
	Buckets [len(Bounds) + 1]uint64
	Sum     time.Duration
}

// Observe counts a duration in its bucket.
func (d *Durations) Observe(took time.Duration) {
	bucket, _ := slices.BinarySearch(Bounds[:], took)
	d.Buckets[bucket]++
	d.Sum += took
}

// Add adds another's counts.
func (d *Durations) Add(o *Durations) {
	for i, count := range o.Buckets {
		d.Buckets[i] += count
	}
	d.Sum += o.Sum
}

// Redis is what a Redis door counts.
type Redis struct {
	// Connections counts only those that have authenticated.
	Connections, Subscriptions int
	UnsentBytes                int64
	// ClosedAtGap and ClosedAsSlow count the connections that the door has ended since it opened.
	ClosedAtGap, ClosedAsSlow int64
}

// WebSockets is the counters of the WebSocket door.
type WebSockets struct {
	// Connections includes those that have yet to show a token. Subscriptions counts listeners and consumers.
	Connections, Subscriptions int
	// ClosedAsSlow counts connections that did not read, answer or finish a frame in time.
	// ClosedAsInvalid counts those whose frames were unreadable, too large or too many.
	ClosedAsSlow, ClosedAsInvalid int64
}
