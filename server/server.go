// Package server wires a node or a proxy together: listeners, links and loops. It decides nothing.
package server

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/descriptors"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/internal/tally"
	"github.com/ramify-mq/ramify/server/admin"
	"github.com/ramify-mq/ramify/server/console"
	httpdoor "github.com/ramify-mq/ramify/server/door/http"
	"github.com/ramify-mq/ramify/server/door/redis"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/server/web"
	"github.com/ramify-mq/ramify/storage"
)

// Server is a running node or proxy.
type Server struct {
	config Config
	logger *zap.Logger
	// clockIsReal says that the wall clock is the one that time.Now reads beside the steady one.
	clockIsReal bool
	// self has the ID 0 on a proxy.
	self     model.Node
	identity *auth.Identity
	desk     *admin.Desk
	// serverTLS is nil until the process has its identity, which it may need its address to get.
	serverTLS atomic.Pointer[tls.Config]
	listeners []transport.Listener
	// notServing answers every greeting until the server is ready.
	notServing atomic.Pointer[model.Error]

	// servingSince is nil until links are admitted. Handshakes read it before that.
	servingSince atomic.Pointer[time.Time]

	local     *localListener
	readiness readiness
	// These are set if it has an HTTP listener.
	web             *web.Server
	console         *console.Console
	gateway         *httpdoor.Gateway
	httpAddr        *net.TCPAddr
	httpsOnly       bool
	userCertificate *web.CertificateFiles
	// certificateTrouble is what is wrong with userCertificate.
	certificateTrouble atomic.Pointer[string]
	// redis is nil without that listener.
	redis *redis.Door

	// These are set on a node only.
	dir     *storage.Dir
	reserve *storage.Reserve
	record  *keptRecord
	// repairs has, as a topology.Renew, each damaged copy that is being replaced.
	repairs      sync.Map
	segmentBytes int64
	topology     *runner[*loop.Topology]
	adminToken   adminToken
	disk         disk

	view        atomic.Pointer[model.View]
	viewChanged chan struct{}
	partitions  partitions
	uplinks     uplinks
	routing     upstreamRoutes
	sessions    sessions
	directory   directory
	quotas      quotas
	longestTurn tally.Longest
	// These two are set before anything listens.
	descriptors *descriptors.Table
	budget      *budget.Budget

	life      context.Context
	stop      context.CancelFunc
	running   sync.WaitGroup
	failed    chan error
	closeOnce sync.Once
}

func newServer(config Config) *Server {
	s := &Server{config: config, logger: config.Logger, viewChanged: make(chan struct{}, 1), failed: make(chan error, 1)}
	s.life, s.stop = context.WithCancel(context.Background())
	s.local, s.readiness.asking = newLocalListener(), make(chan struct{}, 1)
	if config.Network == nil {
		s.config.Network = realNetwork{s}
	}
	if config.WallClock == nil {
		s.config.WallClock, s.clockIsReal = time.Now, true
	}
	s.view.Store(&model.View{})
	s.routing.init()
	s.notServing.Store(errStarting)
	return s
}

func (s *Server) isNode() bool { return s.dir != nil }

// Name is the node's or the proxy's name.
func (s *Server) Name() string { return s.self.Name }

// Addr is the address that it advertises.
func (s *Server) Addr() string { return s.self.Addr }

// Memory is the limit that it was given, now or in an earlier run, or 0.
func (s *Server) Memory() int64 { return s.config.Memory }

// Budget counts the memory that it holds for others.
func (s *Server) Budget() *budget.Budget { return s.budget }

// Failed delivers the reason if the server cannot go on. It must then be closed.
func (s *Server) Failed() <-chan error { return s.failed }

func (s *Server) fail(reason error) {
	select {
	case s.failed <- reason:
	default:
	}
}

func (s *Server) serve() {
	s.servingSince.Store(new(time.Now()))
	s.serverTLS.Store(auth.ServerTLS(s.identity))
	s.notServing.Store(nil)
	s.running.Go(s.followViews)
	s.watchUserCertificate()
}

// every calls work at each interval until the server stops.
func (s *Server) every(interval time.Duration, work func()) {
	s.running.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				work()
			case <-s.life.Done():
				return
			}
		}
	})
}

// await polls, ever less often, until done, and reports false if ctx ended or the server failed first.
func (s *Server) await(ctx context.Context, done func() bool) bool {
	for since := time.Now(); !done(); {
		select {
		case <-time.After(min(5*time.Millisecond+time.Since(since)/8, 50*time.Millisecond)):
		case <-ctx.Done():
			return false
		case reason := <-s.failed:
			s.fail(reason)
			return false
		}
	}
	return true
}
