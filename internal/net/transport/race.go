package transport

import (
	"context"
	"errors"
	"time"

	"github.com/ramify-mq/ramify/internal/net/auth"
)

// Attempt dials a server in one way: at one address, or over one transport.
type Attempt func(context.Context) (Conn, error)

// Race starts each attempt when an earlier one fails or the last has had its head start. It returns the first
// connection, or else the most telling error. No attempt outlives it.
func Race(ctx context.Context, attempts []Attempt, headStart time.Duration) (Conn, error) {
	// One address may be of another cluster while the rest are ours, so no error is final.
	return race(ctx, attempts, headStart, func(error) bool { return false })
}

func isForeign(err error) bool { return errors.Is(err, auth.ErrForeignCluster) }

func isBusy(err error) bool { return errors.Is(err, ErrBusy) }

// race is Race that gives up at the first error that is final.
func race(ctx context.Context, attempts []Attempt, headStart time.Duration, final func(error) bool) (Conn, error) {
	type outcome struct {
		conn Conn
		err  error
	}
	ctx, cancel := context.WithCancel(ctx)
	outcomes := make(chan outcome)
	running := 0
	defer func() {
		cancel()
		for range running {
			if late := <-outcomes; late.err == nil {
				late.conn.Close()
			}
		}
	}()
	var failure error
	for len(attempts) > 0 || running > 0 {
		var startNext <-chan time.Time
		if len(attempts) > 0 {
			try := attempts[0]
			attempts = attempts[1:]
			startNext = time.After(headStart)
			running++
			go func() {
				conn, err := try(ctx)
				outcomes <- outcome{conn, err}
			}()
		}
		select {
		case <-startNext:
		case result := <-outcomes:
			running--
			if result.err == nil || final(result.err) {
				return result.conn, result.err
			}
			failure = moreTelling(failure, result.err)
		}
	}
	return nil, failure
}

// moreTelling chooses which of two failures to report: a server of another cluster,
// then a busy server, which the caller must not hurry back to, and otherwise the earlier.
func moreTelling(earlier, later error) error {
	if earlier == nil || isForeign(later) || isBusy(later) && !isForeign(earlier) {
		return later
	}
	return earlier
}
