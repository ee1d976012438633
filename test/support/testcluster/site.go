package testcluster

import (
	"cmp"
	"context"
	"testing"

	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/ports"
	"github.com/ramify-mq/ramify/server"
)

// Site is where a cluster runs. The zero value is the loopback interface.
type Site struct {
	// Network is the network as one host sees it. The hosts are "node-1" and so on, each proxy's name,
	// and each client's name or else "client".
	Network func(host string) server.Network
}

func (s Site) configOn(t testing.TB, host string) server.Config {
	if s.Network == nil {
		return server.Config{Settings: server.Settings{Listen: ports.For(t)}}
	}
	return server.Config{Settings: server.Settings{Listen: host + ":0"}, Network: s.Network(host)}
}

func (s Site) dialFrom(ctx context.Context, clientName string) context.Context {
	if s.Network == nil {
		return ctx
	}
	return link.WithDialFunc(ctx, s.Network(cmp.Or(clientName, "client")).Dial)
}

// RenewPatience gives the cluster a new Ctx, for a test that lets much time pass on purpose.
// No other goroutine may be reading Ctx: hand it the context when it starts.
func (c *Cluster) RenewPatience() {
	patience := Patience
	if c.site.Network == nil {
		patience = realPatience
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	c.T.Cleanup(cancel)
	c.Ctx = ctx
}
