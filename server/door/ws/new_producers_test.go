package ws

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAUserRegainsItsNewProducersAndIsThenForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var n newProducers
		for _, step := range []struct {
			pause    time.Duration
			admitted int
		}{{0, newProducerBurst}, {3 * newProducerEvery, 3}, {time.Hour, newProducerBurst}} {
			time.Sleep(step.pause)
			admitted := 0
			for range 2 * newProducerBurst {
				if n.admit("user") == nil {
					admitted++
				}
			}
			if admitted != step.admitted {
				t.Errorf("after %v, %d were admitted, want %d", step.pause, admitted, step.admitted)
			}
		}
		time.Sleep(newProducerBurst * newProducerEvery)
		synctest.Wait()
		if len(n.paidUntil) > 0 {
			t.Errorf("%v is still remembered", n.paidUntil)
		}
	})
}
