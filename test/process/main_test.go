//go:build unix

// Package process tests the built program, with every node, proxy and client a process of its own.
package process

import (
	"fmt"
	"os"
	"testing"

	"github.com/ramify-mq/ramify/test/support/program"
	"github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestMain(m *testing.M) {
	if os.Getenv(cacheVariable) != "" {
		fmt.Fprintln(os.Stderr, "the cache has ended:", serveFiles())
		return
	}
	testcluster.WaitTogether()
	program.Main(m, nil)
}
