package link

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
)

var errBusy, errRefused, errCutShort = errors.New("busy"), errors.New("refused"), errors.New("cut short")

// tardy has a deadline that comes before its end, as any context has for a moment.
type tardy struct {
	context.Context
	deadline time.Time
}

func (c tardy) Deadline() (time.Time, bool) { return c.deadline, true }

func TestRetryEndsWithTheLastFailureThatHadACauseOfItsOwn(t *testing.T) {
	type attempt = func(context.Context) error
	failing := func(err error) attempt { return func(context.Context) error { return err } }
	untilDone := func(ctx context.Context) error { <-ctx.Done(); return errCutShort }
	revoked := model.Errorf(model.CodeUnauthorized, "revoked")
	answeredLate := func(ctx context.Context) error { <-ctx.Done(); return revoked }
	untilDeadline := func(ctx context.Context) error {
		deadline, _ := ctx.Deadline()
		time.Sleep(time.Until(deadline))
		return errCutShort
	}
	for name, c := range map[string]struct {
		// The last attempt is repeated.
		attempts []attempt
		want     error
		late     bool
	}{
		"a success":                    {[]attempt{failing(errBusy), failing(nil)}, nil, false},
		"a refusal":                    {[]attempt{failing(errBusy), failing(errRefused), failing(nil)}, errRefused, false},
		"the end in a pause":           {[]attempt{failing(errBusy)}, errBusy, true},
		"the end in an attempt":        {[]attempt{failing(errBusy), untilDone}, errBusy, true},
		"the end in the first attempt": {[]attempt{untilDone}, errCutShort, true},
		"an answer at the very end":    {[]attempt{failing(errBusy), answeredLate}, revoked, true},
		"a socket that notices first":  {[]attempt{failing(errBusy), untilDeadline}, errBusy, true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ending, cancel := context.WithTimeout(t.Context(), time.Minute+time.Microsecond)
				defer cancel()
				ctx, made := tardy{ending, time.Now().Add(time.Minute)}, 0
				_, err := Retry(ctx, func(ctx context.Context) (int, error) {
					made++
					return made, c.attempts[min(made, len(c.attempts))-1](ctx)
				}, func(err error) bool { return !errors.Is(err, errRefused) })
				if !errors.Is(err, c.want) || (ctx.Err() != nil) != c.late {
					t.Fatalf("attempt %d ended it with %v, and the context with %v", made, err, ctx.Err())
				}
			})
		})
	}
}
