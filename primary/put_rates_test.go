package primary

import (
	"math"
	"testing"
	"time"
)

func TestAPutRateFollowsItsQueueAndEndsWithItsTraffic(t *testing.T) {
	var rates putRates
	now := time.Unix(1000, 0)
	for tick := range 350 {
		now = now.Add(100 * time.Millisecond)
		rates.add(now, 1, 20)
		if rate := rates.perSecond(now, 1); tick >= 100 && math.Abs(rate-200) > 5 {
			t.Fatalf("at tick %d, 200 messages a second have the rate %v", tick, rate)
		}
	}
	if rate := rates.perSecond(now, 2); rate != 0 {
		t.Errorf("an idle queue has the rate %v", rate)
	}
	if rate := rates.perSecond(now.Add(ratePeriod), 1); rate <= 0 || rate > 100 {
		t.Errorf("a period after the last put, the rate is %v", rate)
	}
	if rate := rates.perSecond(now.Add(2*ratePeriod), 1); rate != 0 || len(rates.present)+len(rates.before) > 0 {
		t.Errorf("two periods after the last put, the rate is %v, from %+v", rate, rates)
	}
}
