package main

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/bench/netlab"
)

func TestMain(m *testing.M) {
	if _, inside := os.LookupEnv(orderVariable); inside {
		main()
		return
	}
	os.Exit(m.Run())
}

func isolatedRun(t *testing.T, trial string) run {
	probe, err := netlab.Self(t.Context(), "-test.run=^$")
	if err != nil || netlab.Check() != nil || probe.Run() != nil {
		t.Skip("needs user namespaces and ip")
	}
	l := &lab{Binary: filepath.Join(t.TempDir(), "ramify"), Duration: 200 * time.Millisecond}
	check(t, l.build(t.Context()))
	r, err := l.isolate(t.Context(), trial)
	check(t, err)
	check(t, r.fault())
	return r
}

func TestWireBytesIncludeTheCopiesForBothReplicas(t *testing.T) {
	t.Parallel()
	if r := isolatedRun(t, appSeries.trialName(5)); r.Messages == 0 || r.PrimaryWireBytes < 2*r.Messages*uint64(r.Size) {
		t.Errorf("%d bytes for %d messages of %d", r.PrimaryWireBytes, r.Messages, r.Size)
	}
}

func TestAMessageCrossesTheLossyLinkTwice(t *testing.T) {
	t.Parallel()
	tunnels, err := os.OpenFile("/dev/net/tun", os.O_RDWR, 0)
	if err != nil {
		t.Skip(err)
	}
	tunnels.Close()
	if r := isolatedRun(t, lossyLoads[0].trialName(lossyTransports[0])); r.P50Millis < 2*float64(lossyDelay.Milliseconds()) {
		t.Errorf("the median is %v ms", r.P50Millis)
	}
}
