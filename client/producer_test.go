package client

import (
	"errors"
	"testing"

	"github.com/ramify-mq/ramify/internal/model"
)

func TestManyFailuresOfOneKindHideNoOtherFromFlush(t *testing.T) {
	p := &Producer{attachment: &attachment{}}
	for n := range 10 * maxFailures {
		p.noteFailure(refusal(model.CodeQueueFull, "full at %d", n), 1)
	}
	p.noteFailure(unknown(nil, "no receipt came"), 1)
	if kept := len(p.failures); kept != maxFailures+1 {
		t.Errorf("%d errors are kept", kept)
	}
	if err := p.Flush(t.Context()); !errors.Is(err, ErrQueueFull) || !errors.Is(err, ErrOutcomeUnknown) {
		t.Errorf("Flush gives %v", err)
	}
}
