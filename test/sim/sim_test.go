package sim

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"testing"
	"testing/cryptotest"
)

var (
	seeds   = flag.Uint64("seeds", 50, "how many seeds to run; a tenth of that with -short")
	first   = flag.Uint64("first", 1, "the first of those seeds")
	oneSeed = flag.Uint64("seed", 0, "run this seed alone")
	traced  = flag.Bool("trace", false, "print every frame and fault")
)

// maxFailures ends a run in which one bug fails seed after seed.
const maxFailures = 10

func TestMain(m *testing.M) {
	// A run keeps little alive, so at the usual pace the collector would take a third of the time.
	debug.SetGCPercent(1600)
	os.Exit(m.Run())
}

func traceOutput() io.Writer {
	if *traced {
		return os.Stdout
	}
	return nil
}

func play(t *testing.T, seed uint64, trace io.Writer, counts Counts) error {
	cryptotest.SetGlobalRandom(t, seed)
	return Run(seed, trace, counts)
}

func TestSeeds(t *testing.T) {
	from, count := *first, *seeds
	if *oneSeed != 0 {
		from, count = *oneSeed, 1
	} else if testing.Short() {
		count /= 10
	}
	counts := Counts{}
	for seed := from; seed < from+count && counts["seeds failed"] < maxFailures; seed++ {
		counts["seeds"]++
		if err := play(t, seed, traceOutput(), counts); err != nil {
			counts["seeds failed"]++
			t.Errorf("seed %d:\n%v\nreplay it with: go test ./test/sim -run TestSeeds -v -seed %[1]d -trace", seed, err)
		}
	}
	t.Logf("what happened:\n%v", counts)
}

func TestASeedReplaysExactly(t *testing.T) {
	hashOf := func(seed uint64) string {
		hash := sha256.New()
		verdict := play(t, seed, hash, Counts{})
		return fmt.Sprintf("%x %v", hash.Sum(nil), verdict)
	}
	for seed := *first; seed < *first+5; seed++ {
		if once, again := hashOf(seed), hashOf(seed); once != again {
			t.Errorf("seed %d gave the trace %s, and then %s", seed, once, again)
		}
	}
}
