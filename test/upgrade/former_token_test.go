//go:build unix

package upgrade

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	"github.com/ramify-mq/ramify/test/support/program"
	"github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestOneUpgradedNodeRevokesTheAdminTokenOfANodeThatLeftBefore(t *testing.T) {
	t.Parallel()
	first := buildFirstRelease(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	c := testcluster.Must(launch.Start(ctx, launch.Config{Binary: first, Dir: t.TempDir(), Nodes: 3}))(t)
	defer c.Close()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	tokenOf := func(node *launch.Process) string {
		return strings.TrimSpace(string(testcluster.Must(os.ReadFile(filepath.Join(node.DataDir, "admin.token")))(t)))
	}
	tryDial := func(token string) error {
		connected, err := client.Dial(ctx, client.Config{Token: token, Addrs: []string{c.Nodes[0].Addr}})
		if err == nil {
			connected.Close()
		}
		return err
	}
	wiped, upgraded := c.Nodes[1], c.Nodes[2]
	former := tokenOf(wiped)
	must(c.Wipe(ctx, wiped))
	must(c.WaitHealthy(ctx))
	must(tryDial(former))

	upgraded.Replace(program.Path)
	must(upgraded.Restart(ctx))
	for err := tryDial(former); !errors.Is(err, client.ErrUnauthorized); err = tryDial(former) {
		if ctx.Err() != nil {
			t.Fatalf("the token of the wiped node was never refused: %v", err)
		}
		time.Sleep(100 * time.Millisecond)
	}
	for _, node := range c.Nodes {
		must(tryDial(tokenOf(node)))
	}
}
