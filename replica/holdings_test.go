package replica

import (
	"slices"
	"testing"

	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
)

// TestWhatIsReadableIsWhatIsKeptOrHeld compares with plain lists of ranges, after each entry of random logs.
func TestWhatIsReadableIsWhatIsKeptOrHeld(t *testing.T) {
	t.Parallel()
	beyondKept := 0
	for seed := range uint64(40) {
		s, log, refused := atLevel5(t, 0), newLevel5Log(seed), false
		var earlier Holdings
		var earlierCounts Counts
		for index := range uint64(200) {
			applied := mustApply(t, s, index+1, log.next(s.Queue(1), refused))
			refused = applied.Receipt != nil && applied.Receipt.Outcome == wire.Refused
			if got := earlier.Count(); got != earlierCounts {
				t.Fatalf("seed %d: entry %d has changed earlier holdings from %+v to %+v", seed, index+1, earlierCounts, got)
			}
			q := s.Queue(1)
			var unsettled, scheduled, dead wire.Ranges
			for _, app := range q.Holders() {
				unsettled = unsettled.Union(app.Unsettled().All())
				scheduled = scheduled.Union(app.Scheduled().All())
				dead = dead.Union(app.Dead.All())
			}
			kept := q.Kept(offsets.Everything)
			readable := kept.Union(unsettled).Union(scheduled).Union(dead)
			beyondKept += readable.Len() - kept.Len()
			earlier, earlierCounts = q.Holdings(), Counts{unsettled.Len(), scheduled.Len(), dead.Len(), int64(readable.Len())}
			if got := q.Readable(offsets.Everything); !slices.Equal(got, readable) {
				t.Fatalf("seed %d, entry %d: %v is readable, and should be %v", seed, index+1, got, readable)
			}
			if got := q.FirstReadable(0); len(readable) > 0 && got != readable[0].First || len(readable) == 0 && got != q.Next {
				t.Fatalf("seed %d, entry %d: the first of %v is given as %d", seed, index+1, readable, got)
			}
			for _, app := range q.Holders() {
				wantOldest(t, q, app)
			}
		}
	}
	if beyondKept == 0 {
		t.Fatal("no log had a purged message that was still held")
	}
}

func wantOldest(t *testing.T, q *Queue, app *App) {
	t.Helper()
	for offset := range app.Unsettled().All().Offsets {
		if oldest := q.Oldest(app, nil); !app.Unsettled().Has(oldest) || q.AgeBegan(app, offset, nil) < q.AgeBegan(app, oldest, nil) {
			t.Fatalf("offset %d is older than %d, which is given as the oldest", offset, oldest)
		}
	}
}
