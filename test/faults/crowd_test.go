package faults

import (
	"bytes"
	"context"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/server"
	"github.com/ramify-mq/ramify/test/support/program"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// wonElection is what a node logs when it has.
const wonElection = "leading"

// crowdedProxy is a proxy of a cluster, wherever that runs.
type crowdedProxy struct {
	dial      func() (*client.Client, error)
	restart   func()
	elections func() int
}

// inGroups calls do for each number up to count, a hundred at a time.
func inGroups(count int, do func(i int)) {
	for group := range slices.Chunk(Numbers(0, count), 100) {
		var running sync.WaitGroup
		for _, i := range group {
			running.Go(func() { do(i) })
		}
		running.Wait()
	}
}

func (proxy crowdedProxy) expectAllBackWithoutAnElection(c *Cluster, size int) {
	t := c.T
	crowd, consumers := make([]*client.Client, size), make([]*client.Consumer, size)
	defer inGroups(size, func(i int) {
		if crowd[i] != nil {
			crowd[i].Close()
		}
	})
	inGroups(size, func(i int) {
		var err error
		if crowd[i], err = proxy.dial(); err == nil {
			consumers[i], err = crowd[i].Consumer(c.Ctx, queue, client.ConsumerOptions{Window: 1})
		}
		if err != nil {
			t.Error(err)
		}
	})
	if t.Failed() {
		return
	}
	before := proxy.elections()

	proxy.restart()
	c.Await("every client is back", func() bool {
		return !slices.ContainsFunc(consumers, func(s *client.Consumer) bool { return !s.Live() })
	})
	c.Put(c.Producer(crowd[0], queue), 0, size)
	for _, s := range consumers {
		c.Take(s, 1)
	}
	if after := proxy.elections(); before == 0 || after != before {
		t.Fatalf("%d elections were won before the restart, and %d after it", before, after-before)
	}
}

func TestAllClientsOfARestartedProxyReturnWithoutAnElection(t *testing.T) {
	t.Parallel()
	core, logs := observer.New(zap.InfoLevel)
	simulate(t, 3, func(_ *testing.T, w *world) {
		proxy := w.AddProxy("proxy")
		ctx := link.WithDialFunc(w.Ctx, w.net.Host("crowd").Dial)
		crowdedProxy{
			dial: func() (*client.Client, error) {
				return client.Dial(ctx, client.Config{Token: w.Token, Addrs: []string{proxy.Addr()}})
			},
			restart: func() {
				proxy.Close()
				proxy.Start()
			},
			elections: func() int { return logs.FilterMessage(wonElection).Len() },
		}.expectAllBackWithoutAnElection(w.Cluster, sized(300, 2000))
	}, func(config *server.NodeConfig) { config.Logger = zap.New(core) })
}

// Only on the real clock do the handshakes of a crowd compete with Raft for the processors.
func TestAllClientsOfARestartedProxyProcessReturnWithoutAnElection(t *testing.T) {
	if !*long {
		t.Skip("needs -long")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	binary := Must(program.Build(t.TempDir()))(t)
	cluster := Must(launch.Start(ctx, launch.Config{Binary: binary, Dir: t.TempDir(), Nodes: 3}))(t)
	defer cluster.Close()
	c, proxy := &Cluster{T: t, Ctx: ctx}, Must(cluster.AddProxy(ctx, launch.ProxyConfig{}))(t)
	crowdedProxy{
		dial:    func() (*client.Client, error) { return cluster.Dial(ctx, proxy.Addr) },
		restart: func() { c.Check(proxy.Restart(ctx)) },
		elections: func() (count int) {
			for _, node := range cluster.Nodes {
				count += bytes.Count(Must(os.ReadFile(node.LogFile))(t), []byte(wonElection))
			}
			return count
		},
	}.expectAllBackWithoutAnElection(c, 2000)
}
