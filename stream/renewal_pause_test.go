package stream

import (
	"testing"
	"time"
)

// confirmCounter is a source that counts the confirmations that it is asked for.
type confirmCounter struct {
	Source
	asked int
}

func (c *confirmCounter) Confirm(bool) { c.asked++ }

func TestOnlyRenewalsWaitForThePause(t *testing.T) {
	for name, test := range map[string]struct {
		ask   ask
		asked int
	}{
		"a reader starts here":          {ask{starting: []*reader{{}}}, 1},
		"a reader starts below a relay": {ask{}, 1},
		"a lease is renewed":            {ask{renewing: []*reader{{}}}, 0},
	} {
		source, now := &confirmCounter{}, time.Unix(1, 0)
		h := &Hop{source: source, now: now, confirms: confirmations{askedAt: now}}
		h.confirms.add(&channel{ask: test.ask}, 1)
		h.askSource()
		if source.asked != test.asked {
			t.Errorf("%s: %d confirmations began at once, want %d", name, source.asked, test.asked)
		}
	}
}
