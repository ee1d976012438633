package driver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
)

// Receipt says that a message is stored or, in a broadcast, sent. Its fields are those of client.Receipt.
type Receipt struct {
	Offset               uint64
	Time                 time.Time
	Subscribers          int
	Broadcast, Duplicate bool
}

// Pending is a put whose outcome is yet to come. It may be copied, waited for any number of times, or dropped.
type Pending struct {
	batch    *leaf.Batch
	position int
}

// doneOf is the channel that is closed when a batch has its outcome.
func doneOf(b *leaf.Batch) chan struct{} { return b.Tag.(chan struct{}) }

// awaitDone reports whether done was closed before ctx ended. If both have happened, done counts.
func awaitDone(ctx context.Context, done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
	}
	select {
	case <-done:
		return true
	case <-ctx.Done():
		return false
	}
}

// Done is closed when Wait would no longer block.
func (p Pending) Done() <-chan struct{} { return doneOf(p.batch) }

// Wait blocks until the put's outcome is known. If ctx ends first the put goes on, and the error is ErrOutcomeUnknown.
func (p Pending) Wait(ctx context.Context) (Receipt, error) {
	if !awaitDone(ctx, p.Done()) {
		return Receipt{}, leaf.Unknown(ctx.Err(), "no receipt came: %v", leaf.InPlainWords(ctx.Err()))
	}
	return p.outcome()
}

func (p Pending) outcome() (Receipt, error) {
	b := p.batch
	if b.Err != nil && p.position >= b.Receipt.Count {
		return Receipt{}, b.Err
	}
	receipt := Receipt{Time: time.Unix(0, b.Receipt.Time), Broadcast: p.position < len(b.Receipt.Matched)}
	if receipt.Broadcast {
		receipt.Subscribers = b.Receipt.Matched[p.position]
	} else {
		receipt.Offset, receipt.Duplicate = b.Receipt.OffsetAt(p.position)
	}
	return receipt, nil
}

// maxFailures bounds the different errors that one Flush spells out. Beyond it, only an error of a new kind is kept.
const maxFailures = 16

// failures is what a producer's next Flush will report.
type failures struct {
	errs     []error
	messages int
}

func (f *failures) add(err error, messages int) {
	f.messages += messages
	known := slices.ContainsFunc(f.errs, func(seen error) bool {
		return seen.Error() == err.Error() || len(f.errs) >= maxFailures && leaf.SameKind(seen, err)
	})
	if !known {
		f.errs = append(f.errs, err)
	}
}

// take returns the failures as one error, and forgets them.
func (f *failures) take() error {
	err := errors.Join(f.errs...)
	if f.messages > 1 {
		err = fmt.Errorf("%d puts failed: %w", f.messages, err)
	}
	*f = failures{}
	return err
}
