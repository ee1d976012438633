//go:build unix

package upgrade

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	"github.com/ramify-mq/ramify/test/support/program"
	"github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestNamesOfDotsKeepWorkingAndNoNewOneIsMade(t *testing.T) {
	t.Parallel()
	first := buildFirstRelease(t)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	c := testcluster.Must(launch.Start(ctx, launch.Config{Binary: first, Dir: t.TempDir()}))(t)
	defer c.Close()
	node := c.Nodes[0]
	expect := func(succeeds bool, says, command string) {
		t.Helper()
		cmd := exec.CommandContext(ctx, program.Path, strings.Fields(command)...)
		cmd.Env = append(os.Environ(), "RAMIFY_TOKEN="+c.AdminToken, "RAMIFY_SERVER="+node.Addr)
		if output, err := cmd.CombinedOutput(); (err == nil) != succeeds || !strings.Contains(string(output), says) {
			t.Errorf("ramify %s printed %q, which should have %q: %v", command, output, says, err)
		}
	}
	expect(true, "", "put . before")
	expect(true, "", "domain apply . --mode fanout --apps .")
	expect(true, "", "app add ./. .")
	expect(true, "", "put ./. before")

	node.Replace(program.Path)
	if err := node.Restart(ctx); err != nil {
		t.Fatal(err)
	}
	expect(true, "", "put . after")
	expect(true, "before\nafter\n", "get . -n 2")
	expect(true, "", "domain apply . --apps .,other")
	expect(true, "", "app add ./. .")
	expect(true, "", "app add ./. other")
	expect(true, "before\n", "get ./. --app . -n 1")
	expect(true, "", "queue rm . --yes")
	for _, command := range []string{"put . again", "put .. new", "get .. -n 1", "domain apply .. --mode priority", "app add fanout/q .."} {
		expect(false, "in a URL it stands for a directory", command)
	}
}
