package driver

import (
	"testing"

	"github.com/ramify-mq/ramify/internal/budget"
)

func TestASubscriberThatIsClosedInTheMiddleOfAStepKeepsNoMemory(t *testing.T) {
	memory, block := budget.New(1<<20), budget.NewBlock(100)
	s := &broadcastSubscriber[Event]{account: memory.Account(budget.DoorsOut)}
	s.account.Hold(block)
	s.closed.Store(true)
	s.beginReading(block)
	if memory.Total() != 0 {
		t.Errorf("%d bytes are left", memory.Total())
	}
}
