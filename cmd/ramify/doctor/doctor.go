// Package doctor examines a host and its cluster for what commonly makes Ramify slow or unreachable.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/storage"
)

const (
	dialPatience = 2 * time.Second
	// slowSync is a sync that holds each receipt up noticeably, and farClock a difference that shifts expiry and delays as much.
	slowSync = 10 * time.Millisecond
	farClock = time.Second
	thisHost = "this host"
)

// Result is how a check came out.
type Result string

// The results. A cluster works despite a warning.
const (
	Good    Result = "ok"
	Warning Result = "warning"
	Failure Result = "failure"
)

// Finding is the outcome of one check of one host or address. Only a good one has no remedy.
type Finding struct {
	Check  string `json:"check"`
	Of     string `json:"of"`
	Result Result `json:"result"`
	Detail string `json:"detail"`
	Remedy string `json:"remedy,omitempty"`
}

// Host examines this host and, unless data is empty, the disk of that directory.
func Host(data string) []Finding {
	findings := socketBuffers(thisHost, transport.BufferLimit())
	if data != "" {
		median, err := storage.SyncTime(storage.OwnedLike(data), data, time.Now)
		fault := ""
		if err != nil {
			fault = err.Error()
		}
		findings = append(findings, diskSync(data, median, fault))
	}
	return findings
}

// Cluster tries to connect to some addresses and, if any works, asks for a checkup of every node. It dials the other nodes too,
// unless the configuration names its own addresses. If the cluster could not be asked, it returns an error beside what it found.
func Cluster(ctx context.Context, config client.Config, addrs []string) ([]Finding, error) {
	findings, reached, err := reach(ctx, config, addrs)
	if len(reached) == 0 {
		return findings, err
	}
	named := len(config.Addrs) > 0
	config.Addrs = reached
	c, err := client.Dial(ctx, config)
	if err != nil {
		return findings, err
	}
	defer c.Close()
	nodes, err := c.Admin().Checkup(ctx)
	if errors.Is(err, client.ErrForbidden) {
		return append(findings, Finding{"nodes", "the cluster", Warning, "their clocks, disks and buffers were not examined", "use an admin's token"}), nil
	}
	var others []string
	for _, node := range nodes {
		if !named && !slices.ContainsFunc(addrs, func(addr string) bool { return bare(addr) == node.Addr }) {
			others = append(others, node.Addr)
		}
	}
	more, _, _ := reach(ctx, config, others)
	findings = append(findings, more...)
	for _, node := range nodes {
		findings = append(findings, judgeNode(node)...)
	}
	return findings, err
}

func bare(addr string) string {
	return strings.TrimPrefix(strings.TrimPrefix(addr, "quic://"), "tls://")
}

// reach dials each address over each transport. It returns those that work, with their schemes, and the error of one that does not.
func reach(ctx context.Context, config client.Config, addrs []string) (findings []Finding, reached []string, err error) {
	var ways []string
	for _, addr := range addrs {
		if strings.HasPrefix(addr, "unix://") {
			ways = append(ways, addr)
		} else {
			ways = append(ways, "quic://"+bare(addr), "tls://"+bare(addr))
		}
	}
	errs, took := make([]error, len(ways)), make([]time.Duration, len(ways))
	var dialling sync.WaitGroup
	for i, way := range ways {
		dialling.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, dialPatience)
			defer cancel()
			start := time.Now()
			c, err := client.Dial(ctx, client.Config{Token: config.Token, Name: config.Name, Addrs: []string{way}})
			errs[i], took[i] = err, time.Since(start)
			if err == nil {
				c.Close()
			}
		})
	}
	dialling.Wait()
	for i, way := range ways {
		if errs[i] == nil {
			reached = append(reached, way)
		} else {
			err = errs[i]
		}
	}
	for i, way := range ways {
		anyWorks := slices.ContainsFunc(reached, func(other string) bool { return bare(other) == bare(way) })
		findings = append(findings, reachability(way, took[i], errs[i], anyWorks))
	}
	return findings, reached, err
}

func reachability(way string, took time.Duration, err error, anyWorks bool) Finding {
	scheme, addr, _ := strings.Cut(way, "://")
	f := Finding{Check: map[string]string{"quic": "UDP", "tls": "TCP", "unix": "socket"}[scheme], Of: addr, Result: Good}
	switch {
	case err == nil:
		f.Detail = fmt.Sprint("connected in ", took.Round(100*time.Microsecond))
		return f
	case errors.Is(err, client.ErrRefused):
		f.Result, f.Remedy = Failure, "use a token of this cluster that has not expired or been revoked"
	case !anyWorks:
		f.Result, f.Remedy = Failure, "start the server, check its --listen and --advertise, and open that port for UDP and TCP"
	case scheme == "quic":
		f.Result, f.Remedy = Warning, "open that port for UDP; until then each connection falls back to TLS, at once with a tls:// address"
	default:
		f.Result, f.Remedy = Warning, "open that port for TCP, which clients fall back to where UDP is blocked"
	}
	f.Detail = err.Error()
	return f
}

func judgeNode(node client.NodeCheckup) []Finding {
	name := "node " + node.Name
	if node.Error != "" {
		return []Finding{{"link", name, Failure, node.Error, "start it, and let the nodes reach each other's --advertise addresses"}}
	}
	clock := Finding{Check: "clock", Of: name, Result: Good, Detail: fmt.Sprintf("%v from this host's, give or take %v",
		node.ClockAhead.Round(time.Millisecond), node.ClockDoubt.Round(time.Millisecond))}
	if node.ClockAhead.Abs()-node.ClockDoubt > farClock {
		clock.Result, clock.Remedy = Warning, "run NTP on every host, such as by \"timedatectl set-ntp true\": expiry, delays and tokens go by the clock"
	}
	return append(socketBuffers(name, node.SocketBuffer), clock, diskSync(name, node.SyncTime, node.DiskError))
}

func socketBuffers(of string, limit int64) []Finding {
	f := Finding{Check: "socket buffers", Of: of, Result: Good, Detail: "up to " + humanize.IBytes(uint64(limit))}
	switch {
	case limit == 0:
		return nil
	case limit < transport.WantedBufferBytes:
		f.Result, f.Detail = Warning, f.Detail+" unless it runs as root, so QUIC may lose packets in a burst"
		f.Remedy = fmt.Sprintf("run \"sysctl -w net.core.rmem_max=%[1]d net.core.wmem_max=%[1]d\" there, and restart Ramify", transport.WantedBufferBytes)
	}
	return []Finding{f}
}

func diskSync(of string, median time.Duration, fault string) Finding {
	f := Finding{Check: "disk sync", Of: of, Result: Good, Detail: median.Round(10 * time.Microsecond).String()}
	switch {
	case fault != "":
		f.Result, f.Detail, f.Remedy = Failure, fault, "check that the directory exists and can be written, and that its disk works and has room"
	case median > slowSync:
		f.Result, f.Remedy = Warning, "give the data directory a local SSD of its own: each receipt waits for a sync on most of the nodes"
	}
	return f
}
