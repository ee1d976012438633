package testcluster

import (
	"flag"
	"testing"
)

// WaitTogether is for the TestMain of a package whose tests mostly wait for timeouts and elections. It lets more of them run
// at once than there are cores, unless -parallel says otherwise, or -short, which goes with the race detector.
func WaitTogether() {
	flag.Parse()
	chosen := false
	flag.Visit(func(f *flag.Flag) { chosen = chosen || f.Name == "test.parallel" })
	if !chosen && !testing.Short() {
		_ = flag.Set("test.parallel", "6") // The testing package has that flag, and takes a number.
	}
}
