//go:build unix

package client_test

import (
	"context"
	"os"
	"testing"

	"go.uber.org/goleak"

	"github.com/ramify-mq/ramify/server"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(withBroker{m}) }

// withBroker gives the examples, which have no test to start one with, a broker in RAMIFY_TOKEN.
type withBroker struct{ *testing.M }

func (m withBroker) Run() int {
	data := must(os.MkdirTemp("", "ramify-examples"))
	defer os.RemoveAll(data)
	node := must(server.StartNode(context.Background(), server.NodeConfig{Config: server.Config{Settings: server.Settings{Listen: "127.0.0.1:0"}}, Data: data}))
	defer node.Close()
	check(os.Setenv("RAMIFY_TOKEN", node.AdminToken()))
	return m.M.Run()
}
