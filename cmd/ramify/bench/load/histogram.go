package load

import (
	"math"
	"math/bits"
	"sync/atomic"
	"time"
)

// Each doubling of a duration has 2^precisionBits buckets, so a quantile is less than 1% too high, and never too low.
const precisionBits = 7

// histogram counts durations, from any number of goroutines.
type histogram struct {
	counts [(64 - precisionBits) << precisionBits]atomic.Uint64
}

func (h *histogram) record(d time.Duration) {
	nanos := uint64(max(d, 0))
	shift := max(bits.Len64(nanos)-precisionBits-1, 0)
	h.counts[shift<<precisionBits+int(nanos>>shift)].Add(1)
}

// quantile returns a duration that the given share of those recorded do not exceed, or 0 if there are none.
func (h *histogram) quantile(share float64) time.Duration {
	var total, passed uint64
	for i := range h.counts {
		total += h.counts[i].Load()
	}
	rank := uint64(math.Ceil(share * float64(total)))
	for i := range h.counts {
		passed += h.counts[i].Load()
		if passed >= rank {
			shift := max(i>>precisionBits-1, 0)
			return time.Duration(uint64(i-shift<<precisionBits+1)<<shift - 1)
		}
	}
	return 0
}
