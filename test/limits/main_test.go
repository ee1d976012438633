//go:build unix

// Package limits tries each limit that the manual states against the built program, in a process whose memory is capped.
// The trials that take long or need much memory run with -large.
package limits

import (
	"flag"
	"testing"

	"github.com/ramify-mq/ramify/test/support/program"
	"github.com/ramify-mq/ramify/test/support/testcluster"
)

const kib, mib = 1 << 10, 1 << 20

var large = flag.Bool("large", false, "also try the limits that take long to reach")

func TestMain(m *testing.M) { program.Main(m, nil) }

func onlyIfLarge(t *testing.T) {
	if !*large {
		t.Skip("it runs with -large")
	}
}

func onlyIfSlow(t *testing.T) {
	if !*testcluster.Slow && !*large {
		t.Skip("it runs with -slow")
	}
}
