//go:build unix

package process

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/test/support/testcluster"
)

// tokenFile is a file that a process was given as @FILE.
type tokenFile struct {
	cluster           *cluster
	path, role, token string
}

// write puts a new token in the file, as a program for Windows would save it.
func (f *tokenFile) write(life time.Duration) {
	f.cluster.t.Helper()
	var err error
	f.token, err = f.cluster.Admin().Invite(f.cluster.ctx, client.Invitation{Role: f.role, Expires: life})
	f.cluster.must(err)
	f.cluster.must(os.WriteFile(f.path, []byte("\ufeff"+f.token+"\r\n"), 0o600))
}

func (f *tokenFile) revoke(token string) {
	f.cluster.t.Helper()
	f.cluster.must(f.cluster.Admin().RevokeToken(f.cluster.ctx, token))
}

func TestAWorkerAndAProxyChangeTheirRevokedTokensUnderLoad(t *testing.T) {
	t.Parallel()
	rotateUnderLoad(t, 0, func(files []*tokenFile) time.Duration {
		for _, f := range files {
			old := f.token
			f.write(0)
			f.revoke(old)
		}
		// This time the file is caught empty, as "ramify invite > FILE" leaves it for a moment.
		for _, f := range files {
			f.cluster.must(os.Truncate(f.path, 0))
			f.revoke(f.token)
			f.write(0)
		}
		return wire.RenewalGrace
	})
}

func TestSlowlyAWorkerAndAProxyChangeTheirExpiringTokensUnderLoad(t *testing.T) {
	testcluster.OnlyIfSlow(t)
	t.Parallel()
	const life = 10 * time.Second
	rotateUnderLoad(t, life, func(files []*tokenFile) time.Duration {
		for _, f := range files {
			f.write(0)
		}
		return life + wire.RenewalGrace
	})
}

func TestSlowlyAWorkerAndAProxyExitIfTheirFilesKeepARevokedToken(t *testing.T) {
	testcluster.OnlyIfSlow(t)
	t.Parallel()
	c := startCluster(t)
	proxy := c.addProxy()
	path, err := c.TokenFile(c.ctx, "client")
	c.must(err)
	worker := c.get(anyNode, "jobs", "--token=@"+path)
	for _, role := range []string{"client", "proxy"} {
		path, err := c.TokenFile(c.ctx, role)
		c.must(err)
		c.start(anyNode, nil, "token", "revoke", "@"+path, "--yes").finish()
	}
	c.await("both have exited", func() bool { return !worker.running() && !proxy.Running() })
	for _, said := range []string{worker.stderr.String(), proxy.LogTail()} {
		if !strings.Contains(said, "the token has been revoked") {
			t.Errorf("one of them said only:\n%s", said)
		}
	}
}

// rotateUnderLoad has workers, a subscriber and producers use a proxy, all with tokens in files that last for life.
// rotate replaces those, and returns how long a link with one of the old ones could still last.
func rotateUnderLoad(t *testing.T, life time.Duration, rotate func([]*tokenFile) time.Duration) {
	c, dir := startCluster(t), t.TempDir()
	ofProxy, ofClients := &tokenFile{cluster: c, role: "proxy"}, &tokenFile{cluster: c, role: "client", path: filepath.Join(dir, "client.token")}
	var err error
	ofProxy.path, err = c.TokenFile(c.ctx, "proxy")
	c.must(err)
	ofProxy.write(life)
	ofClients.write(life)
	proxy, token := c.addProxy(), "--token=@"+ofClients.path

	// This handler lasts through it all. Another worker is ready to take its message.
	gate := filepath.Join(dir, "gate")
	slow := c.get(proxy, "slow", token, "-n", "1", "--exec", fmt.Sprintf("echo began; until [ -e '%s' ]; do sleep 0.05; done; echo ended", gate))
	c.put(anyNode, []string{"long job"}, "slow")
	slow.awaitLines(1)
	rival := c.get(anyNode, "slow")

	workers := []*command{c.get(proxy, "jobs", token), c.get(anyNode, "jobs", token)}
	subscriber := c.get(proxy, "broadcast/news", token)
	var producers []*command
	var feeds []*os.File
	for _, queue := range []string{"jobs", "broadcast/news"} {
		from, feed, err := os.Pipe()
		c.must(err)
		producers, feeds = append(producers, c.start(proxy, from, "put", queue, token)), append(feeds, feed)
		c.must(from.Close())
	}
	stop, fed := make(chan struct{}), make(chan int, 1)
	go func() { fed <- feedLines(stop, feeds) }()
	t.Cleanup(func() { closeAll(feeds) })
	subscriber.awaitLines(100)
	c.await("the workers are busy", func() bool { return len(workers[0].stdout.lines()) > 0 })

	// Nothing shows that a link has outlasted its old token, but that the time has passed.
	time.Sleep(rotate([]*tokenFile{ofProxy, ofClients}) + 500*time.Millisecond)
	close(stop)
	want := numbered(0, <-fed)
	closeAll(feeds)
	for _, producer := range producers {
		producer.finish()
	}
	c.must(os.WriteFile(gate, nil, 0o600))
	wantLines(t, "the long handler", slow.finish(), []string{"began", "ended"})
	c.awaitBacklog("slow", 0, 0)
	wantLines(t, "the other worker", rival.stop(), nil)
	c.awaitBacklog("jobs", 0, 0)
	wantLines(t, "the workers", sorted(slices.Concat(workers[0].stop(), workers[1].stop())), want)
	// Any loss of a link, its own or the proxy's, would have given it a gap.
	wantLines(t, "the subscriber's standard error", subscriber.stderr.lines(), []string{"ready"})
	wantLines(t, "the subscriber", subscriber.awaitLines(len(want)), want)
}

// feedLines writes numbered lines to some pipes until it is stopped, and returns how many each was given.
func feedLines(stop <-chan struct{}, pipes []*os.File) (count int) {
	const atOnce = 20
	for ; ; count += atOnce {
		select {
		case <-stop:
			return count
		case <-time.After(pollInterval):
		}
		for _, pipe := range pipes {
			if _, err := io.WriteString(pipe, strings.Join(numbered(count, count+atOnce), "\n")+"\n"); err != nil {
				return count
			}
		}
	}
}

func closeAll(files []*os.File) {
	for _, file := range files {
		file.Close()
	}
}
