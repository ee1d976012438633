package link

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ramify-mq/ramify/internal/net/transport"
)

// pausesOfRetry fails so many attempts, or all until ctx ends, and returns the pause before each but the first.
func pausesOfRetry(ctx context.Context, failure error, attempts int) (pauses []time.Duration, err error) {
	last := time.Now()
	_, err = Retry(ctx, func(context.Context) (int, error) {
		pauses = append(pauses, time.Since(last))
		last = time.Now()
		return 0, fmt.Errorf("cannot connect: %w", failure)
	}, func(error) bool { return len(pauses) < attempts })
	return pauses[1:], err
}

func TestRetryStaysAwayLongerOnlyFromAServerThatStaysBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pauses, _ := pausesOfRetry(t.Context(), transport.ErrBusy, 200)
		if longest := slices.Max(pauses); pauses[0] > shortestBusySpan || longest < longestBusySpan/2 || longest > longestBusySpan {
			t.Errorf("busy: the first pause was %v, and the longest %v", pauses[0], longest)
		}
		pauses, _ = pausesOfRetry(t.Context(), errRefused, 200)
		if longest := slices.Max(pauses); longest > longestPause {
			t.Errorf("down: the longest pause was %v", longest)
		}
	})
}

func TestRetryKeepsTryingABusyServerUntilItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for range 20 {
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
			pauses, err := pausesOfRetry(ctx, transport.ErrBusy, 1000)
			cancel()
			unused := 10 * time.Second
			for _, pause := range pauses {
				unused -= pause
			}
			if unused > firstPause || !errors.Is(err, transport.ErrBusy) {
				t.Fatalf("the last attempt was %v before the deadline, and the error is %v", unused, err)
			}
		}
	})
}
