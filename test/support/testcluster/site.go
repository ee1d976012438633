package testcluster

import (
	"cmp"
	"context"
	"flag"
	"os"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"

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

// configOn is for a server on a host. It shows the server's log if RAMIFY_TEST_LOG is set.
func (c *Cluster) configOn(host string) (config server.Config) {
	if os.Getenv("RAMIFY_TEST_LOG") != "" {
		config.Logger = zaptest.NewLogger(c.T, zaptest.Level(zap.InfoLevel)).Named(host)
	}
	if c.site.Network == nil {
		config.Listen = ports.For(c.T)
	} else {
		config.Listen, config.Network = host+":0", c.site.Network(host)
	}
	return config
}

// From returns Ctx in a form that makes a client which is dialled under it connect from a host of the site.
func (c *Cluster) From(host string) context.Context {
	if c.site.Network == nil {
		return c.Ctx
	}
	return link.WithDialFunc(c.Ctx, c.site.Network(cmp.Or(host, "client")).Dial)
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
