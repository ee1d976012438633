//go:build unix

// Package chaos runs real clients against real processes under random faults, and has their history judged.
//
//	go test ./test/chaos
//	go test ./test/chaos -v -timeout 30m -chaos.duration 20m -chaos.seed 7
//	go test ./test/chaos -v -timeout 40m -run Soak -chaos.soak 30m
//
// Faults of the network need Linux, root, and ip and nft on the PATH. They happen in namespaces that the test makes.
package chaos

import (
	"flag"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/test/support/program"
)

var (
	durationFlag = flag.Duration("chaos.duration", 6*time.Second, "how long to go on starting faults")
	seedFlag     = flag.Uint64("chaos.seed", 0, "with the duration, decides the faults, though not what they meet; 0 is a new one")
)

// testNetwork is nil where the test lacks the rights, and everything is on loopback.
var testNetwork *network

func TestMain(m *testing.M) {
	program.Main(m, &program.Network{Tools: []string{"ip", "nft"}, SetUp: func() (err error) {
		testNetwork, err = newNetwork()
		return err
	}})
}
