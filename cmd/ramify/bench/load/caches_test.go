package load

import (
	"context"
	"testing"
)

func TestACacheThatKeepsItsValueIsStaleAndOneThatAlwaysLoadsHoldsNothing(t *testing.T) {
	var source Source
	ignore := func(context.Context) error { return nil }
	result, held, err := Invalidations(t.Context(), Plan{}, &source, []Cache{
		{func(context.Context) (uint64, error) { return 0, nil }, ignore},
		{func(context.Context) (uint64, error) { return source.Load(), nil }, ignore},
	})
	if err != nil || result.Messages != 1 || result.Deliveries != 1 || result.Stale != 1 || result.Err() == nil || held != 0.5 {
		t.Errorf("got %+v, %v held, and %v", result, held, err)
	}
}
