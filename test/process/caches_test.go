//go:build unix

package process

import (
	"bufio"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	"github.com/ramify-mq/ramify/test/support/testcluster"
)

const (
	users = "stream/users"
	// untouched is a key that nobody invalidates. Each load gives it another value, so a cache that has its first was never emptied.
	untouched = "untouched"
)

// database has a version for each of some keys, which are their indexes.
type database struct {
	rows [8]struct {
		// No cache may serve a version below invalidated.
		version, invalidated atomic.Int64
	}
	loads, reads, writes atomic.Int64
}

func (db *database) load(_ context.Context, key string) (int64, error) {
	serial := db.loads.Add(1)
	if key == untouched {
		return serial, nil
	}
	row, err := strconv.Atoi(key)
	version := db.rows[row].version.Load()
	// An invalidation may overtake the answer.
	time.Sleep(rand.N(3 * time.Millisecond))
	return version, err
}

func (db *database) write(ctx context.Context, cache *client.Cache[int64], row int) error {
	version := db.rows[row].version.Add(1)
	if err := cache.Invalidate(ctx, strconv.Itoa(row)); err != nil {
		return err
	}
	db.rows[row].invalidated.Store(version)
	db.writes.Add(1)
	return nil
}

func (db *database) read(ctx context.Context, cache *client.Cache[int64], row int) error {
	invalidated := db.rows[row].invalidated.Load()
	version, err := cache.Get(ctx, strconv.Itoa(row))
	db.reads.Add(1)
	if err == nil && version < invalidated {
		return fmt.Errorf("row %d is served in version %d, after the Invalidate for version %d has returned", row, version, invalidated)
	}
	return err
}

func (c *cluster) newCache(db *database, servers ...*launch.Process) *client.Cache[int64] {
	at, err := c.Dial(c.ctx, launch.Addrs(servers)...)
	c.must(err)
	c.t.Cleanup(func() { at.Close() })
	cache, err := client.NewCache(c.ctx, at, users, db.load, client.CacheOptions{})
	c.must(err)
	return cache
}

func TestCachesAreNeitherStaleNorEmptiedWhenAProxyAndThePrimaryAreKilled(t *testing.T) {
	keepCaches(t, 3, 50*time.Millisecond, func(c *cluster, settle func()) {
		c.must(c.Proxies[0].Restart(c.ctx))
		c.killPrimary(users)
		settle()
	})
}

func TestSlowlyTwentyCachesAreNeitherStaleNorEmptiedThroughARollingRestartAKillAndAFrozenProxy(t *testing.T) {
	testcluster.OnlyIfSlow(t)
	keepCaches(t, 20, 5*time.Millisecond, func(c *cluster, settle func()) {
		for _, p := range c.Processes() {
			c.must(p.Terminate())
			c.must(p.Restart(c.ctx))
			c.must(c.WaitHealthy(c.ctx))
			settle()
		}
		c.must(c.Proxies[0].Signal(syscall.SIGSTOP))
		time.Sleep(4 * time.Second)
		c.must(c.Proxies[0].Signal(syscall.SIGCONT))
		settle()
		c.killPrimary(users)
		settle()
	})
}

func (c *cluster) killPrimary(queue string) {
	primary, err := c.Primary(c.ctx, queue)
	c.must(err)
	primary.Kill()
}

// keepCaches reads and writes through caches while faults happen. settle waits until writes go on and every cache serves what it had at first.
func keepCaches(t *testing.T, count int, pause time.Duration, faults func(c *cluster, settle func())) {
	t.Parallel()
	c := startCluster(t)
	first, second := c.addProxy(), c.addProxy()
	places := [][]*launch.Process{{first}, c.Nodes, {second, first}, {first, second}}
	ctx, stop := context.WithCancel(c.ctx)
	var working sync.WaitGroup
	defer working.Wait()
	defer stop()
	repeat := func(step func() error) {
		working.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(pause) {
				if err := step(); err != nil && ctx.Err() == nil {
					t.Error(err)
					stop()
				}
			}
		})
	}

	db := new(database)
	firstValues := map[*client.Cache[int64]]int64{}
	for i := range count {
		cache := c.newCache(db, places[i%len(places)]...)
		c.await("the cache has kept a value", func() bool {
			firstValues[cache], _ = cache.Get(ctx, untouched)
			return cache.Len() == 1
		})
		repeat(func() error { return db.read(ctx, cache, rand.N(len(db.rows))) })
		if i < len(db.rows) {
			repeat(func() error { return db.write(ctx, cache, i) })
		}
	}
	settle := func() {
		writes := db.writes.Load()
		c.await("writes go on", func() bool { return t.Failed() || db.writes.Load() > writes+int64(2*count) })
		for cache, firstValue := range firstValues {
			c.await("a cache serves the value that it had at first", func() bool {
				value, _ := cache.Get(ctx, untouched)
				return t.Failed() || value == firstValue
			})
		}
	}
	settle()
	faults(c, settle)
	t.Logf("%d invalidations, %d reads and %d loads", db.writes.Load(), db.reads.Load(), db.loads.Load())
}

// cacheVariable, with a token, makes the test binary a cache of files.
const cacheVariable = "RAMIFY_TEST_CACHE"

// serveFiles answers each path on standard input with the file's text and whether it is cached, through a cache at the server that its argument names.
func serveFiles() error {
	ctx := context.Background()
	at, err := client.Dial(ctx, client.Config{Token: os.Getenv(cacheVariable), Addrs: os.Args[1:]})
	if err != nil {
		return err
	}
	read := func(_ context.Context, path string) ([]byte, error) { return os.ReadFile(path) }
	cache, err := client.NewCache(ctx, at, users, read, client.CacheOptions{})
	for paths := bufio.NewScanner(os.Stdin); err == nil && paths.Scan(); {
		var text []byte
		text, err = cache.Get(ctx, paths.Text())
		fmt.Println(string(text), cache.Live() && cache.Len() == 1)
	}
	return err
}

func TestACacheThatWasFrozenOrIsBehindAFrozenProxyServesNothingOld(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	inner := c.addProxy()
	self, err := os.Executable()
	c.must(err)
	cache := exec.CommandContext(c.ctx, self, c.addProxy(inner).Addr)
	cache.Env, cache.Stderr = []string{cacheVariable + "=" + c.AdminToken}, t.Output()
	questions, _ := cache.StdinPipe()
	stdout, _ := cache.StdoutPipe()
	c.must(cache.Start())
	defer func() {
		_ = cache.Process.Kill()
		_ = cache.Wait()
	}()

	path := filepath.Join(t.TempDir(), "user")
	answers := bufio.NewReader(stdout)
	ask := func(meanwhile func()) (text string, kept bool) {
		fmt.Fprintln(questions, path)
		meanwhile()
		_, err := fmt.Fscanln(answers, &text, &kept)
		c.must(err)
		return text, kept
	}
	c.must(os.WriteFile(path, []byte("first"), 0o600))
	for name, signal := range map[string]func(os.Signal) error{"cache": cache.Process.Signal, "proxy": inner.Signal} {
		c.await("the cache keeps the value", func() bool {
			_, kept := ask(func() {})
			return kept
		})
		c.must(signal(syscall.SIGSTOP))
		c.must(os.WriteFile(path, []byte(name), 0o600))
		c.put(anyNode, []string{"changed"}, users, "--key", path, "--wait-applied")
		// The question is there when a frozen cache wakes, so it races with the invalidation.
		if text, _ := ask(func() { c.must(cache.Process.Signal(syscall.SIGCONT)) }); text != name {
			t.Fatalf("the wait has returned while the %s was frozen, and the cache serves %q", name, text)
		}
		c.must(signal(syscall.SIGCONT))
	}
}
