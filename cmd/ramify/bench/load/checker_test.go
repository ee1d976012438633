package load

import (
	"testing"
	"time"
)

func TestTheCheckerNamesEachFault(t *testing.T) {
	for _, test := range []struct {
		name    string
		sharing Sharing
		// received has the sequence numbers that each consumer gets, of 4 that were put.
		received   [][]uint64
		deliveries uint64
		faults     Faults
	}{
		{"everyone gets all", Everyone, [][]uint64{{0, 1, 2, 3}, {0, 1, 2, 3}}, 8, Faults{}},
		{"one misses the first", Everyone, [][]uint64{{0, 1, 2, 3}, {1, 2, 3}}, 7, Faults{Missing: 1}},
		{"one misses the middle", Everyone, [][]uint64{{0, 3}, {0, 1, 2, 3}}, 6, Faults{Missing: 2}},
		{"one misses the last", Everyone, [][]uint64{{0, 1, 2}, {0, 1, 2, 3}}, 7, Faults{Missing: 1}},
		{"one gets nothing", Everyone, [][]uint64{{}, {0, 1, 2, 3}}, 4, Faults{Missing: 4}},
		{"a repeat", Everyone, [][]uint64{{0, 1, 1, 2, 3}}, 4, Faults{Duplicates: 1}},
		{"a repeat does not make up for a loss", Everyone, [][]uint64{{0, 0, 2, 3}}, 3, Faults{Missing: 1, Duplicates: 1}},
		{"a swap", Everyone, [][]uint64{{0, 2, 1, 3}}, 4, Faults{Reordered: 1}},
		{"a latecomer splits a hole, and repeats", Everyone, [][]uint64{{3, 1, 1, 2}}, 3, Faults{Missing: 1, Reordered: 2, Duplicates: 1}},
		{"one that was never put", Everyone, [][]uint64{{0, 1, 2, 3, 9}}, 4, Faults{Strays: 1}},

		{"workers share in any order", Anyone, [][]uint64{{3, 0}, {1, 2}}, 4, Faults{}},
		{"no worker gets one", Anyone, [][]uint64{{0}, {1, 3}}, 3, Faults{Missing: 1}},
		{"two workers get the same", Anyone, [][]uint64{{0, 1}, {1, 2}}, 3, Faults{Missing: 1, Duplicates: 1}},
		{"a worker gets some that were never put", Anyone, [][]uint64{{0, 1, 2, 4, 70, maxMessages}}, 3, Faults{Missing: 1, Strays: 3}},

		{"each gets its own", Addressed, [][]uint64{{0, 3}, {1}, {2}}, 4, Faults{}},
		{"one gets another's", Addressed, [][]uint64{{0, 3}, {1, 2}, {}}, 3, Faults{Missing: 1, Strays: 1}},
		{"one gets its own backwards", Addressed, [][]uint64{{3, 0}, {1}, {2}}, 4, Faults{Reordered: 1}},
	} {
		// A tally has one path for deliveries that it times, and another for the rest.
		for _, untilSample := range []int{0, 100} {
			t.Run(test.name, func(t *testing.T) {
				a := newReceivers(Plan{Sharing: test.sharing, Size: MinSize, Rate: 1}, len(test.received))
				bodies := newBodyMaker(MinSize, nil)
				for i, received := range test.received {
					a.tallies[i].untilSample = untilSample
					for _, seq := range received {
						a.tallies[i].Delivered(bodies.next(seq, false, 0))
					}
				}
				result := a.result(4)
				if result.Deliveries != test.deliveries || result.Faults != test.faults {
					t.Errorf("got %d deliveries and %+v, want %d and %+v", result.Deliveries, result.Faults, test.deliveries, test.faults)
				}
				if faulty := test.faults != (Faults{}); (result.Err() != nil) != faulty {
					t.Errorf("the verdict on %+v is %v", result.Faults, result.Err())
				}
			})
		}
	}
}

func TestGapsAndBodiesOfAnotherLengthAreFaults(t *testing.T) {
	a := newReceivers(Plan{Size: 32}, 1)
	a.tallies[0].untilSample = 100
	a.tallies[0].Delivered(nil)
	a.tallies[0].Delivered(newBodyMaker(32, nil).next(0, false, 0)[:31])
	a.tallies[0].Gap()
	if got, want := a.result(1).Faults, (Faults{Missing: 1, Strays: 2, Gaps: 1}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestAStreamCountsMoreHolesThanItRemembers(t *testing.T) {
	var s stream
	for n := range uint64(10 * maxHoles) {
		s.see(2*n + 1)
	}
	var result Result
	s.addTo(&result, 20*maxHoles)
	if result.Missing != 10*maxHoles || len(s.holes) > maxHoles {
		t.Errorf("%d are missing, in %d remembered holes", result.Missing, len(s.holes))
	}
}

func TestADeliveryAllocatesNothing(t *testing.T) {
	for _, sharing := range []Sharing{Everyone, Anyone, Addressed} {
		tally, bodies, seq := newReceivers(Plan{Sharing: sharing, Size: MinSize}, 1).tallies[0], newBodyMaker(MinSize, nil), uint64(0)
		if allocations := testing.AllocsPerRun(10_000, func() {
			tally.Delivered(bodies.next(seq, false, 0))
			seq++
		}); allocations != 0 {
			t.Errorf("sharing %d: %v allocations", sharing, allocations)
		}
	}
}

func TestSamplingFavoursNoPlaceInABatch(t *testing.T) {
	const batch, messages = minSampleSpacing, 20_000 * minSampleSpacing
	a, bodies := newReceivers(Plan{Size: MinSize}, 1), newBodyMaker(MinSize, nil)
	for seq := range uint64(messages) {
		var due time.Duration
		if seq%batch == 0 {
			due = -time.Hour
		}
		a.tallies[0].Delivered(bodies.next(seq, false, due))
	}
	// One in 32 is slow. Both bounds are ten standard deviations from that.
	if low, high := a.latencies.quantile(0.955), a.latencies.quantile(0.982); low >= time.Hour || high < time.Hour {
		t.Errorf("the slow deliveries do not begin between %v and %v", low, high)
	}
}
