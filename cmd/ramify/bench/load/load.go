// Package load puts numbered messages through a broker, checks every delivery and times a sample of them. Start reading at [Run].
// It knows no broker: an adapter supplies a Producer and Consumers, so that all brokers face the same load.
package load

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

const (
	// MinSize is the smallest body: it has room for a sequence number and a time.
	MinSize = 16
	// maxMessages ends a run, and so bounds the record of what was received.
	maxMessages = 1 << 32

	defaultPatience = 15 * time.Second
)

// Producer is the putting side of a broker. One goroutine uses it.
type Producer interface {
	// Put sends a message without waiting for its receipt. The body is reused after it returns.
	Put(ctx context.Context, seq uint64, body []byte) error
	// Flush waits for every receipt, and reports any put that failed.
	Flush(ctx context.Context) error
}

// Consumer is the loop of a consumer that is already attached. Until ctx ends it gives each body to the tally,
// and then acks it if the queue is durable.
type Consumer func(ctx context.Context, tally *Tally) error

// Sharing says which consumers must get a message.
type Sharing int

const (
	// Everyone gets every message, in order.
	Everyone Sharing = iota
	// Anyone may get a message, but only one.
	Anyone
	// Addressed gives message n to consumer n modulo their number, in order.
	Addressed
)

// Plan describes a run.
type Plan struct {
	Sharing Sharing
	// Duration is how long messages are put. The run goes on until they have been received.
	Duration time.Duration
	// Size is the length of each body, at least MinSize.
	Size int
	// Text, unless it is empty, fills the bodies in place of random bytes. Each body goes on where the last one ended.
	Text []byte
	// Rate is the number of messages that fall due each second; 0 saturates.
	Rate int
	// Window is the most messages that a saturating run leaves not yet received by all. It is at least 1.
	Window int
	// Patience is how long a run goes without any delivery before what is outstanding counts as missing; 0 means 15 s.
	Patience time.Duration
	// Fault, if not nil, is called before the put that is a fifth of the way through a paced run. Its error ends the run.
	Fault func() error
	// Progress, if not nil, is called as the run goes, by one goroutine at a time.
	Progress func(elapsed time.Duration, deliveries uint64)
}

// Result is what a run counted.
type Result struct {
	// Deliveries counts those that were checked and wanted: no duplicate and no stray.
	Messages, Deliveries uint64
	// Elapsed runs from the first put until the last receipt and the last delivery.
	Elapsed time.Duration
	// P50 and P99 run from when a message was due, or in a saturating run from its put, to its delivery.
	P50, P99 time.Duration
	Faults
}

// Faults counts what went wrong, over all consumers.
type Faults struct {
	Missing    uint64 `json:"missing"`
	Duplicates uint64 `json:"duplicates"`
	// Gaps counts the broker's own notices of loss.
	Gaps uint64 `json:"gaps"`
	// Reordered counts deliveries that came after a later one.
	Reordered uint64 `json:"reordered"`
	// Strays counts deliveries that were never put, or not for that consumer.
	Strays uint64 `json:"strays"`
	// Stale counts the reads in which a cache served a value whose invalidation had returned.
	Stale uint64 `json:"stale,omitempty"`
}

// Add counts the faults of another part of the same run too.
func (f *Faults) Add(more Faults) {
	f.Missing += more.Missing
	f.Duplicates += more.Duplicates
	f.Gaps += more.Gaps
	f.Reordered += more.Reordered
	f.Strays += more.Strays
	f.Stale += more.Stale
}

// Err names the faults, or is nil if there are none.
func (f Faults) Err() error {
	var found []string
	note := func(count uint64, what string) {
		if count > 0 {
			found = append(found, fmt.Sprintf("%d %s", count, what))
		}
	}
	note(f.Missing, "missing")
	note(f.Duplicates, "repeated")
	note(f.Gaps, "announced as gaps")
	note(f.Reordered, "out of order")
	note(f.Strays, "stray")
	note(f.Stale, "stale")
	if len(found) == 0 {
		return nil
	}
	return errors.New("the run had faulty deliveries: " + strings.Join(found, ", "))
}
