// Package streams tests streams, state queues and coherent subscribers on real clusters.
package streams

import (
	"testing"

	"github.com/ramify-mq/ramify/test/support/program"
	"github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestMain(m *testing.M) {
	testcluster.WaitTogether()
	program.InProcess(m)
}
