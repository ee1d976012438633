// Package server wires a node or a proxy together from the packages beneath it, and decides nothing itself.
// Start with newServer, which makes the parts that both have, and then StartNode or StartProxy.
package server

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/descriptors"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/server/admin"
	"github.com/ramify-mq/ramify/server/calls"
	"github.com/ramify-mq/ramify/server/console"
	"github.com/ramify-mq/ramify/server/disk"
	"github.com/ramify-mq/ramify/server/door"
	"github.com/ramify-mq/ramify/server/door/redis"
	"github.com/ramify-mq/ramify/server/ingress"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/server/membership"
	"github.com/ramify-mq/ramify/server/mesh"
	"github.com/ramify-mq/ramify/server/metrics"
	"github.com/ramify-mq/ramify/server/process"
	"github.com/ramify-mq/ramify/server/runner"
	"github.com/ramify-mq/ramify/server/web"
)

// Server is the part that a running Node and Proxy have in common.
type Server struct {
	config Config
	role   role

	proc        *process.Process
	budget      *budget.Budget
	descriptors *descriptors.Table
	loops       *runner.Loops
	mesh        *mesh.Mesh
	calls       *calls.Router
	ingress     *ingress.Ingress
	admin       *admin.Service
	doors       *door.Broker
	webSockets  *webSocketDoor

	listeners []transport.Listener
	local     *localListener
	openDoors []openDoor
	// Each of these is nil without its flag.
	http            *httpListener
	redis           *redis.Door
	userCertificate *web.CertificateFiles
	// consoleFiles is a node's data directory, and nil on a proxy.
	consoleFiles console.Files

	stopping  atomic.Bool
	closeOnce sync.Once
}

// role is where a node and a proxy differ once they run.
type role interface {
	// descriptorsFor is the file descriptors that it needs in a view, beside those that every process does.
	descriptorsFor(*model.View) int
	// follow is called with each new view, from one goroutine.
	follow(*model.View)
	// cutOff says why it has no way to the rest of its cluster, or is empty. It does not block.
	cutOff() string
	// unready says why it should be given no clients, or is empty.
	unready(context.Context) string
	// measure adds its own figures to the metrics.
	measure(*metrics.Snapshot)
	// leave is the first step of a graceful stop.
	leave()
	// release is called when all goroutines have ended.
	release(*zap.Logger)
}

// newServer makes the parts, and listens to nothing yet. The upstream is a proxy's.
func newServer(config Config, role role, upstream []string) *Server {
	s := &Server{config: config, role: role, proc: process.New(config.Logger), local: newLocalListener()}
	if config.Network == nil {
		s.config.Network = realNetwork{s}
	}
	// What is held for others gets three eighths of the memory. The log's caches have a quarter,
	// and the state, the connections themselves and the collector need the rest.
	s.budget = budget.New(config.memory() / 8 * 3)
	s.proc.Go(func() { s.budget.Run(s.proc.Context()) })

	s.loops = runner.New(s.proc)
	s.mesh = mesh.New(s.proc, mesh.Config{Loops: s.loops, Budget: s.budget, Dial: s.config.dial,
		Token: config.Join, JoinAt: config.JoinAt, Upstream: upstream, WallClock: config.wallClock})
	s.calls = calls.New(s.proc, s.loops, s.mesh)
	s.ingress = ingress.New(s.proc, ingress.Config{Loops: s.loops, Calls: s.calls, Uplinks: s.mesh, Budget: s.budget, Limits: config.Limits})
	s.proc.Clock = s.mesh.Clock
	s.mesh.Children = s.ingress
	s.mesh.Answer = s.calls.AnswerParent
	s.calls.Handle(s.mesh.Methods())
	s.startDoors()
	s.startWebSockets()
	return s
}

// startAdmin completes a configuration that has only what a node adds.
func (s *Server) startAdmin(config admin.Config) {
	config.Loops, config.Calls = s.loops, s.calls
	config.LevelOf = s.ingress.LevelOf
	config.WallClock = s.config.wallClock
	config.ConsoleTicket = s.consoleTicket
	config.CertificateTrouble = s.watchUserCertificate()
	s.admin = admin.New(s.proc, config)
	s.calls.Handle(s.admin.Methods())
	s.calls.HandleParents(s.admin.MethodsForParents())
}

// loopProcess gathers the parts that make up a loop.Process. A proxy has no Monitor and no Copies, which only a copy asks for.
type loopProcess struct {
	*mesh.Mesh
	*ingress.Ingress
	*disk.Monitor
	*membership.Copies
	// wallClock is nil for the real one, which a turn's time already has a reading of.
	wallClock func() time.Time
}

func (p *loopProcess) DateAt(now time.Time) time.Time {
	if p.wallClock == nil {
		return now
	}
	return p.wallClock()
}

// configureLoops gives a quarter of the memory to caches and at most an eighth to puts, which also draw on the budget.
func (s *Server) configureLoops(monitor *disk.Monitor, copies *membership.Copies) {
	share := int(s.config.memory() / runner.UsualCopies)
	s.loops.Template = loop.Config{Self: s.proc.Self.ID, CacheBytes: share / 4, PutBytes: share / 8, Memory: s.budget,
		Sizes: cmp.Or(s.config.Sizes, loop.DefaultSizes), Process: &loopProcess{s.mesh, s.ingress, monitor, copies, s.config.WallClock}}
}

func (s *Server) newcomer() membership.Newcomer {
	return membership.Newcomer{Process: s.proc, Dial: s.config.dial, Token: s.config.Join, JoinAt: s.config.JoinAt}
}

// serve starts to admit links and to follow views.
func (s *Server) serve() {
	s.proc.Gate.Open(s.proc.Identity)
	s.proc.On(s.proc.ViewChanged(), s.followView)
}

func (s *Server) followView() {
	view := s.proc.View()
	s.ingress.ForgetQueues()
	s.reserveDescriptors(view)
	s.mesh.Follow(view)
	s.ingress.Tell(view)
	s.doors.Review(view)
	s.role.follow(view)
}

// Name is the node's or the proxy's name.
func (s *Server) Name() string { return s.proc.Self.Name }

// Addr is the address that it advertises.
func (s *Server) Addr() string { return s.proc.Self.Addr }

// Memory is the limit that it was given, now or in an earlier run, or 0.
func (s *Server) Memory() int64 { return s.config.Memory }

// Budget counts the memory that it holds for others.
func (s *Server) Budget() *budget.Budget { return s.budget }

// Failed delivers the reason if the server cannot go on. It must then be closed.
func (s *Server) Failed() <-chan error { return s.proc.Failed() }

const (
	// handOverPatience bounds a shutdown's wait for other nodes to take the primaries.
	handOverPatience = 3 * time.Second
	shutdownPoll     = 2 * time.Millisecond
)

// Shutdown hands a node's primaries to others, and then closes. Clients move to other servers by themselves.
func (s *Server) Shutdown() {
	s.stopping.Store(true)
	s.role.leave()
	s.drainDoors()
	// The producers that broadcast through this server get their receipts first. Each loop bounds that wait.
	for s.loops.Any(func(p *loop.Partition) bool { return !p.StopBroadcasts() }) {
		time.Sleep(shutdownPoll)
	}
	s.Close()
}

func (s *Server) handOver() {
	for deadline := time.Now().Add(handOverPatience); time.Now().Before(deadline); time.Sleep(shutdownPoll) {
		topologyBusy := false
		_ = s.loops.Topology.Call(func(t *loop.Topology) { topologyBusy = t.Retire() })
		partitionsBusy := s.loops.Any((*loop.Partition).Retire)
		if !topologyBusy && !partitionsBusy {
			return
		}
	}
}

// Close stops at once, and returns when every goroutine has ended and the data directory is free.
func (s *Server) Close() {
	s.closeOnce.Do(func() {
		s.loops.Close()
		s.mesh.Close()
		s.proc.Stop()
		for _, listener := range s.listeners {
			listener.Close()
		}
		for _, d := range s.openDoors {
			d.Close()
		}
		s.proc.Wait()
		s.role.release(s.proc.Logger)
	})
}
