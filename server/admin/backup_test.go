package admin

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
)

func TestAStateIsKeptForAsLongAsItIsRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var states keptStates
		states.keep(wire.StatePage{ID: 1})
		for other := range uint64(2 * maxStates) {
			time.Sleep(stateLife / 2)
			states.keep(wire.StatePage{ID: 2 + other})
			if _, kept := states.find(1); !kept {
				t.Fatalf("the state was gone after %d pages", other)
			}
		}
		time.Sleep(2 * stateLife)
		if _, kept := states.find(1); kept {
			t.Fatal("the state has outlasted its reader")
		}
	})
}
