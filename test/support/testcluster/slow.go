package testcluster

import (
	"flag"
	"testing"
)

// Slow is the flag -slow. The tests that need it have Slowly in their names, which is how .ci/run finds them.
var Slow = flag.Bool("slow", false, "also run the tests named TestSlowly...")

// OnlyIfSlow keeps a test out of a plain run.
func OnlyIfSlow(t *testing.T) {
	t.Helper()
	if !*Slow {
		t.Skip("needs -slow")
	}
}
