package languages

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	"github.com/ramify-mq/ramify/internal/ports"
	"github.com/ramify-mq/ramify/test/support/program"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

const numbers = "broadcast/numbers"

// hearing is what one reader has printed, in brief.
type hearing struct {
	opened bool
	// next is the number that must come, unless a gap has come since the last message.
	next     int
	afterGap bool
	gaps     int
	lastGap  client.Gap
	// sinceGap counts the messages after the last gap.
	sinceGap int
	fault    string
}

func (h *hearing) note(line string) {
	var event struct {
		Body, GaveUp string
		Open         bool
		Gap          *client.Gap
	}
	err := json.Unmarshal([]byte(line), &event)
	n, notNumber := strconv.Atoi(event.Body)
	switch {
	case event.Open:
		h.opened = true
	case event.Gap != nil:
		h.gaps++
		h.lastGap, h.afterGap, h.sinceGap = *event.Gap, true, 0
	case err != nil || notNumber != nil:
		h.fault = "printed " + line
	case h.afterGap && !h.lastGap.Live:
		h.fault = fmt.Sprintf("got %d, and was not told of the return after %q", n, h.lastGap.Reason)
	case n != h.next && !h.afterGap:
		h.fault = fmt.Sprintf("got %d in place of %d, with no gap", n, h.next)
	default:
		h.next, h.afterGap = n+1, false
		h.sinceGap++
	}
}

// audience is a cluster of real processes, and npm's readers at its proxy.
type audience struct {
	*testing.T
	*launch.Cluster
	ctx context.Context

	mu    sync.Mutex
	heard map[string]hearing
}

func (a *audience) check(err error) {
	a.Helper()
	if err != nil {
		a.Fatal(err)
	}
}

func (a *audience) startReader(name, url string) {
	cmd := exec.Command("node", "readers/events.mjs", name)
	cmd.Env = append(os.Environ(), "RAMIFY_URL="+url, "RAMIFY_TOKEN="+a.AdminToken)
	cmd.Stderr = a.Output()
	lines := bufio.NewScanner(Must(cmd.StdoutPipe())(a))
	a.check(cmd.Start())
	a.update(name, func(*hearing) {})
	var reading sync.WaitGroup
	reading.Go(func() {
		for lines.Scan() {
			a.update(name, func(h *hearing) { h.note(lines.Text()) })
		}
		a.update(name, func(h *hearing) { h.fault = "has exited" })
	})
	a.Cleanup(func() {
		_ = cmd.Process.Kill()
		reading.Wait()
		_ = cmd.Wait()
	})
}

// update keeps a reader's first fault.
func (a *audience) update(name string, change func(*hearing)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if h := a.heard[name]; h.fault == "" {
		change(&h)
		a.heard[name] = h
	}
}

func (a *audience) snapshot() map[string]hearing {
	a.mu.Lock()
	defer a.mu.Unlock()
	return maps.Clone(a.heard)
}

// await waits until something holds for every reader, and fails at once at any reader's fault.
func (a *audience) await(what string, holds func(name string, h hearing) bool) {
	a.Helper()
	for all := false; !all; time.Sleep(10 * time.Millisecond) {
		all = true
		for name, h := range a.snapshot() {
			done := holds(name, h)
			if h.fault != "" || !done && a.ctx.Err() != nil {
				a.Fatalf("waiting until %s: %s %s: %+v", what, name, h.fault, h)
			}
			all = all && done
		}
	}
}

// survive expects that a fault is followed by a gap that announces the return, and then by messages.
func (a *audience) survive(what string, fault func()) {
	a.Helper()
	before := a.snapshot()
	fault()
	a.await("the readers are back after "+what, func(name string, h hearing) bool {
		return h.gaps > before[name].gaps && h.sinceGap >= 100
	})
}

// putWithoutPause repeats a number whose put failed. It returns the count of subscribers in the latest receipt.
func (a *audience) putWithoutPause(producer *client.Producer) *atomic.Int64 {
	ctx, stop := context.WithCancel(a.ctx)
	var putting sync.WaitGroup
	var subscribers atomic.Int64
	putting.Go(func() {
		for n := 1; ctx.Err() == nil; {
			if receipt, err := producer.Put(ctx, client.Message{Body: []byte(strconv.Itoa(n))}); err == nil {
				subscribers.Store(int64(receipt.Subscribers))
				n++
			}
		}
	})
	a.Cleanup(putting.Wait)
	a.Cleanup(stop)
	return &subscribers
}

func (a *audience) signalNodes(signal os.Signal) {
	for _, node := range a.Nodes {
		a.check(node.Signal(signal))
	}
}

func TestEventSourceNeverMissesAMessageWithoutAGap(t *testing.T) {
	javaScript.skipUnlessRunnable(t)
	if _, err := os.Stat("readers/node_modules"); err != nil {
		t.Fatal("run: npm install --prefix test/languages/readers --no-package-lock")
	}
	t.Parallel()
	binary := Must(program.Build(t.TempDir()))(t)
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	a := &audience{T: t, ctx: ctx, heard: map[string]hearing{}}
	a.Cluster = Must(launch.Start(ctx, launch.Config{Binary: binary, Dir: t.TempDir(), Nodes: 3}))(t)
	t.Cleanup(a.Close)
	door := ports.For(t)
	proxy := Must(a.AddProxy(ctx, launch.ProxyConfig{Flags: []string{"--http", door}}))(t)
	c := Must(a.Dial(ctx))(t)
	t.Cleanup(func() { c.Close() })
	producer := Must(c.Producer(ctx, numbers, client.ProducerOptions{}))(t)

	a.startReader("eventsource", "http://"+door)
	a.startReader("eventsource-2", "http://"+door)
	// A reader that has its header has the first event too, since they are written together.
	a.await("the streams are open", func(_ string, h hearing) bool { return h.opened })

	var subscribers *atomic.Int64
	a.survive("a kill before any message", func() {
		proxy.Kill()
		Must(producer.Put(ctx, client.Message{Body: []byte("0")}))(t)
		subscribers = a.putWithoutPause(producer)
		a.check(proxy.Restart(ctx))
	})
	a.survive("a kill", func() { a.check(proxy.Restart(ctx)) })
	a.survive("a SIGTERM", func() {
		a.check(proxy.Terminate())
		a.await("the stop is announced", func(_ string, h hearing) bool {
			return !h.lastGap.Live && strings.Contains(h.lastGap.Reason, "stopping")
		})
		a.check(proxy.Restart(ctx))
	})
	a.survive("a SIGSTOP", func() {
		a.check(proxy.Signal(syscall.SIGSTOP))
		a.await("the primary has given the proxy up", func(string, hearing) bool { return subscribers.Load() == 0 })
		a.check(proxy.Signal(syscall.SIGCONT))
	})
	a.survive("a slow start", func() {
		proxy.Kill()
		a.signalNodes(syscall.SIGSTOP)
		started := make(chan error, 1)
		go func() { started <- proxy.Restart(ctx) }()
		defer func() {
			a.signalNodes(syscall.SIGCONT)
			a.check(<-started)
		}()
		a.await("the start is announced", func(_ string, h hearing) bool {
			return !h.lastGap.Live && strings.Contains(h.lastGap.Reason, "starting")
		})
	})
	a.check(a.WaitHealthy(ctx))
	a.survive("a failover", func() { Must(a.Primary(ctx, numbers))(t).Kill() })
	for name, h := range a.snapshot() {
		t.Logf("%s came to %d, with %d gaps", name, h.next, h.gaps)
	}
}
