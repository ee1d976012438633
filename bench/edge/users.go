package edge

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/ramify-mq/ramify/cmd/ramify/bench"
	"github.com/ramify-mq/ramify/cmd/ramify/bench/load"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	"github.com/ramify-mq/ramify/internal/ports"
)

const (
	// Proxies is how many hold the users. The first is killed.
	Proxies       = 4
	loadProcesses = 4
	// MinUsers gives every load process a user at every proxy.
	MinUsers = Proxies * loadProcesses
	// maxRate is the most messages a second, for all users together. Below it each user gets one a second.
	maxRate   = 3000
	bodyBytes = 128
	queue     = "stream/users"
)

// Figures is what the workload users reports besides its deliveries.
type Figures struct {
	ConnectSeconds float64 `json:"connect_s"`
	// CaughtUpSeconds runs from the kill until the last user that lost its connection is live again.
	CaughtUpSeconds float64 `json:"caught_up_s"`
	// LostConnections is more than the killed proxy had if any other connection ended too.
	LostConnections int                   `json:"lost_connections"`
	Proxies         [Proxies]ProxyFigures `json:"proxies"`
}

// ProxyFigures has one proxy's connections and resident memory, just before the kill and at the end.
type ProxyFigures struct {
	UsersBefore int   `json:"users_before"`
	UsersAfter  int   `json:"users_after"`
	RSSBefore   int64 `json:"rss_before_bytes"`
	// PeakRSS is since its last start.
	PeakRSS int64 `json:"peak_rss_bytes"`
}

// Users is the workload users: each has a connection, a token and a topic of a stream, and one of their proxies is killed.
type Users struct {
	// Binary is the ramify program.
	Binary string
	Count  int
	// Duration is the least time for which messages are put.
	Duration time.Duration
	// LoadProcess returns a command that calls RunShare with its standard input and output.
	LoadProcess func(context.Context) *exec.Cmd
}

// Measure starts a cluster and the load processes, and leaves nothing behind. Faulty deliveries are no error: they are in the report.
func (u Users) Measure(ctx context.Context) (bench.Report, *Figures, error) {
	dir, err := os.MkdirTemp("", "ramify-users-")
	if err != nil {
		return bench.Report{}, nil, err
	}
	defer os.RemoveAll(dir)
	cluster, err := launch.Start(ctx, launch.Config{Binary: u.Binary, Dir: dir, Nodes: 3})
	if err != nil {
		return bench.Report{}, nil, err
	}
	defer cluster.Close()

	order := share{Issuer: NewIssuer(), AdminToken: cluster.AdminToken, Users: u.Count / loadProcesses, Rate: min(u.Count, maxRate) / loadProcesses}
	// Every user gets a message in the first third, which ends with the kill.
	order.Duration = max(u.Duration, 3*time.Duration(order.Users)*time.Second/time.Duration(order.Rate))
	if err := order.Issuer.AddTo(ctx, cluster, u.Binary); err != nil {
		return bench.Report{}, nil, err
	}
	for i := range Proxies {
		port, err := ports.Reserve()
		if err != nil {
			return bench.Report{}, nil, err
		}
		defer port.Release()
		if _, err := cluster.AddProxy(ctx, launch.ProxyConfig{Flags: []string{"--http", port.Addr}}); err != nil {
			return bench.Report{}, nil, err
		}
		order.URLs[i] = "ws://" + port.Addr + "/v1/ws"
	}

	figures := &Figures{}
	result, err := u.run(ctx, cluster.Proxies, order, figures)
	if err != nil {
		return bench.Report{}, nil, err
	}
	users := order.Users * loadProcesses
	report := bench.Report{Workload: "users", Size: bodyBytes, Rate: order.Rate * loadProcesses, Consumers: users, Connections: users, Proxies: Proxies}
	report.SetResult(result)
	return report, figures, nil
}

// run directs the load processes. The latencies of its result are the highest of theirs.
func (u Users) run(ctx context.Context, proxies []*launch.Process, order share, f *Figures) (result load.Result, err error) {
	began := time.Now()
	var orders [loadProcesses]*gob.Encoder
	var answers [loadProcesses]*gob.Decoder
	for i := range loadProcesses {
		cmd := u.LoadProcess(ctx)
		cmd.Stderr = os.Stderr
		stdin, inErr := cmd.StdinPipe()
		stdout, outErr := cmd.StdoutPipe()
		if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
			return result, err
		}
		defer func() {
			_ = cmd.Process.Kill()
			_ = cmd.Wait()
		}()
		orders[i], answers[i] = gob.NewEncoder(stdin), gob.NewDecoder(stdout)
		order.Index = i
		if err := orders[i].Encode(order); err != nil {
			return result, err
		}
	}
	connected, err := gather(answers)
	if err != nil {
		return result, err
	}
	f.ConnectSeconds = time.Since(began).Seconds()

	for _, o := range orders {
		// A process that has ended shows in its answer.
		_ = o.Encode(true)
	}
	select {
	case <-time.After(order.Duration / 3):
	case <-ctx.Done():
		return result, ctx.Err()
	}
	for i, p := range proxies {
		usage, _ := p.Usage()
		f.Proxies[i].RSSBefore = usage.RSS
	}
	killed := time.Now()
	if err := proxies[0].Restart(ctx); err != nil {
		return result, err
	}
	finished, err := gather(answers)
	if err != nil {
		return result, err
	}

	for i, o := range finished {
		result.Messages += o.Result.Messages
		result.Deliveries += o.Result.Deliveries
		result.Add(o.Result.Faults)
		result.Elapsed, result.P50, result.P99 = max(result.Elapsed, o.Result.Elapsed), max(result.P50, o.Result.P50), max(result.P99, o.Result.P99)
		f.CaughtUpSeconds = max(f.CaughtUpSeconds, o.CaughtUp.Sub(killed).Seconds())
		f.LostConnections += o.LostConnections
		for p := range Proxies {
			f.Proxies[p].UsersBefore += connected[i].Held[p]
			f.Proxies[p].UsersAfter += o.Held[p]
		}
	}
	for i, p := range proxies {
		if !p.Running() {
			return result, fmt.Errorf("%s ended by itself; its log ends:\n%s", p.Name, p.LogTail())
		}
		usage, _ := p.Usage()
		f.Proxies[i].PeakRSS = usage.PeakRSS
	}
	return result, nil
}

func gather(answers [loadProcesses]*gob.Decoder) (outcomes [loadProcesses]outcome, err error) {
	for i, answer := range answers {
		if err := answer.Decode(&outcomes[i]); err != nil {
			return outcomes, fmt.Errorf("load process %d ended, and has said why above: %w", i+1, err)
		}
	}
	return outcomes, nil
}
