package driver

import (
	"errors"
	"testing"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
)

func TestManyFailuresOfOneKindHideNoOtherFromFlush(t *testing.T) {
	var f failures
	for n := range 10 * maxFailures {
		f.add(leaf.Refusal(model.CodeQueueFull, "full at %d", n), 1)
	}
	f.add(leaf.Unknown(nil, "no receipt came"), 1)
	if kept := len(f.errs); kept != maxFailures+1 {
		t.Errorf("%d errors are kept", kept)
	}
	if err := f.take(); !errors.Is(err, leaf.ErrQueueFull) || !errors.Is(err, leaf.ErrOutcomeUnknown) {
		t.Errorf("Flush gives %v", err)
	}
}
