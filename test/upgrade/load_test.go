//go:build unix

package upgrade

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os/exec"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/ramify-mq/ramify/cmd/ramify/launch"
)

// flow is a "ramify put" and a "ramify get" of the first release, which run through the whole upgrade.
// The put is fed the numbers from 0, so each message must be stored at the offset of its number.
type flow struct {
	*cluster
	queue, app     string
	put, get       *exec.Cmd
	putLog, getLog bytes.Buffer

	stopFeeding atomic.Bool
	// fed counts the lines given to the put, and got the different numbers that the get has printed.
	fed, got atomic.Int64
	// getEnded is closed when the get's output has ended. Then seen may be read.
	getEnded chan struct{}
	seen     map[string]bool
}

func (c *cluster) startFlow(queue, app string, putAt, getAt []*launch.Process) *flow {
	f := &flow{cluster: c, queue: queue, app: app, getEnded: make(chan struct{}), seen: map[string]bool{}}
	f.put, f.get = c.oldClient(putAt, "put", queue), c.oldClient(getAt, "get", queue)
	if app != "" {
		f.get.Args = append(f.get.Args, "--app", app)
	}
	f.put.Stderr, f.get.Stderr = &f.putLog, &f.getLog
	input, err := f.put.StdinPipe()
	c.must(err)
	printed, err := f.get.StdoutPipe()
	c.must(err)
	for _, cmd := range []*exec.Cmd{f.put, f.get} {
		c.must(cmd.Start())
		c.t.Cleanup(func() {
			_ = cmd.Process.Kill()
			_ = cmd.Wait()
		})
	}
	go f.feed(input)
	go f.read(printed)
	return f
}

func (f *flow) feed(input io.WriteCloser) {
	defer input.Close()
	for !f.stopFeeding.Load() {
		if _, err := fmt.Fprintln(input, f.fed.Load()); err != nil {
			return
		}
		f.fed.Add(1)
		time.Sleep(4 * time.Millisecond)
	}
}

func (f *flow) read(printed io.Reader) {
	defer close(f.getEnded)
	for lines := bufio.NewScanner(printed); lines.Scan(); {
		f.seen[lines.Text()] = true
		f.got.Store(int64(len(f.seen)))
	}
}

// awaitGot fails at once if the get ends first.
func (f *flow) awaitGot(count int64) {
	f.t.Helper()
	f.await(fmt.Sprintf("the get of %s has %d messages", f.queue, count), func() bool {
		select {
		case <-f.getEnded:
			err := f.get.Wait()
			f.t.Fatalf("%s has ended: %v\n%s", f.get, err, &f.getLog)
		default:
		}
		return f.got.Load() >= count
	})
}

// awaitProgress waits until messages that are yet to be put have been got.
func awaitProgress(flows []*flow) {
	for _, f := range flows {
		f.t.Helper()
		f.awaitGot(f.fed.Load() + 20)
	}
}

// finish ends both clients, and checks that each line was confirmed, stored once, delivered and acked.
func (f *flow) finish() {
	f.t.Helper()
	f.stopFeeding.Store(true)
	if err := f.put.Wait(); err != nil {
		f.t.Fatalf("%s: %v\n%s", f.put, err, &f.putLog)
	}
	confirmed := int(f.fed.Load())
	f.awaitGot(int64(confirmed))
	f.must(f.get.Process.Signal(syscall.SIGTERM))
	<-f.getEnded
	if err := f.get.Wait(); err != nil {
		f.t.Fatalf("%s: %v\n%s", f.get, err, &f.getLog)
	}
	for n := range confirmed {
		if !f.seen[strconv.Itoa(n)] {
			f.t.Fatalf("message %d of %s was confirmed, and never delivered", n, f.queue)
		}
	}
	info, err := f.Admin().Queue(f.ctx, f.queue)
	f.must(err)
	if int(info.NextOffset) != confirmed || len(info.Apps) != 1 || info.Apps[0].Lag+info.Apps[0].Dead > 0 {
		f.t.Errorf("%d messages were confirmed and acked, but the queue is %+v", confirmed, info)
	}
	f.t.Logf("%s carried %d messages", f.queue, confirmed)
}
