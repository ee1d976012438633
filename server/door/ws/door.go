// Package ws is the WebSocket door, whose protocol docs/websocket.md describes. It acts for each connection through that connection's [door.Token].
//
// It is made for crowds. An idle connection has one small goroutine, which waits to read, and no buffer or timer. Messages are encoded once
// for each format (batch.go), and a few writers serve all the sockets without blocking (outbox.go).
//
// Start at conn.serve, which reads frames, and at conn.dispatch, which leads to the file of each op.
// Locks are taken in this order: the driver's own, a listener's, a connection's, its outbox's.
package ws

import (
	"bytes"
	"context"
	"encoding/json"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gobwas/ws"
	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/internal/tally"
	"github.com/ramify-mq/ramify/server/door"
	"golang.org/x/net/http/httpguts"
)

// Path is where the door is served.
const Path = "/v1/ws"

// Config is what a Door needs.
type Config struct {
	Broker *door.Broker
	// Admit counts a connection whose token is good, until free is called, or refuses it.
	Admit func(net.Conn) (free func(), err error)
	// Servers lists the main addresses of the cluster's nodes.
	Servers func() []string
	// Ready reports whether the server is in touch with its cluster.
	Ready   func() bool
	Origins door.Origins
	// Memory is the server's budget.
	Memory *budget.Budget
	Limits
}

// Door is an [http.Handler] for Path, and the connections that it has taken over.
type Door struct {
	Config
	// life ends at Close. stopping is set from Drain on.
	life       context.Context
	stop       context.CancelFunc
	stopping   atomic.Bool
	strangers  *transport.HandshakeLimiter
	writers    writers
	crowd      crowd
	background sync.WaitGroup
	uploads    uploads
	// incoming is charged for frames that have arrived, until they have been acted on.
	incoming *budget.Account

	subscriptions tally.Quota
	newProducers  newProducers
	// unansweredPuts is what Drain waits for.
	unansweredPuts                atomic.Int64
	closedAsSlow, closedAsInvalid atomic.Int64
}

// New makes a Door, which must be closed.
func New(config Config) *Door {
	d := &Door{Config: config, strangers: transport.NewHandshakeLimiter(config.Strangers), incoming: config.Memory.Account(budget.DoorsIn)}
	d.subscriptions.Limit = int64(config.Subscriptions)
	d.life, d.stop = context.WithCancel(context.Background())
	d.uploads.open(config.Memory)
	d.writers.start(&d.background)
	d.background.Go(func() { d.crowd.visitInTurn(d.life, config.VisitEvery) })
	return d
}

func (d *Door) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if status, problem := d.refuseUpgrade(r); problem != nil {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(map[string]any{"error": problem})
		return
	}
	stream, buffered, handshake, err := ws.HTTPUpgrader{Timeout: d.Patience, Protocol: isSubprotocol}.Upgrade(r, w)
	if stream == nil {
		return
	}
	// The upgrader has answered a request that it refuses.
	if err != nil {
		stream.Close()
		return
	}
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	if !d.welcome(stream, formatOf(handshake.Protocol), bytes.Clone(early)) {
		stream.Close()
	}
}

// refuseUpgrade says in plain words what the upgrader would refuse tersely, or not at all.
func (d *Door) refuseUpgrade(r *http.Request) (status int, _ *door.Problem) {
	origin, offered := r.Header.Get("Origin"), r.Header.Values("Sec-WebSocket-Protocol")
	// Some libraries name the server itself as their origin. It serves no page that could misuse that.
	_, originHost, _ := strings.Cut(origin, "://")
	switch {
	case origin != "" && !strings.EqualFold(originHost, r.Host) && !d.Origins.Allow(origin):
		return http.StatusForbidden, door.RefuseOrigin(origin)
	case !strings.EqualFold(r.Header.Get("Upgrade"), "websocket"):
		return http.StatusUpgradeRequired, door.Refuse(door.CodeInvalid, "%s takes only a WebSocket: if this was one, let the load balancer pass its Upgrade header on", Path)
	case len(offered) > 0 && !httpguts.HeaderValuesContainsToken(offered, msgpackProtocol) && !httpguts.HeaderValuesContainsToken(offered, jsonProtocol):
		return http.StatusBadRequest, door.Refuse(door.CodeInvalid, "the subprotocol must be %s or %s", msgpackProtocol, jsonProtocol)
	}
	return 0, nil
}

// Counts is a snapshot of the door's counters.
func (d *Door) Counts() *tally.WebSockets {
	return &tally.WebSockets{Connections: d.crowd.size(), Subscriptions: d.subscriptions.Taken(),
		ClosedAsSlow: d.closedAsSlow.Load(), ClosedAsInvalid: d.closedAsInvalid.Load()}
}

// Drain takes no more connections or puts. It answers the puts that it has, and then closes each connection in good order.
// Each of the two steps takes patience at most.
func (d *Door) Drain(patience time.Duration) {
	await := func(done func() bool) {
		for end := time.Now().Add(patience); !done() && time.Now().Before(end); {
			time.Sleep(budget.RetryEvery)
		}
	}
	d.stopping.Store(true)
	await(func() bool { return d.unansweredPuts.Load() == 0 })
	for _, c := range d.crowd.close() {
		c.end(dismissed, door.ErrStopping)
	}
	await(func() bool { return d.crowd.size() == 0 })
}

// Close ends every connection at once, and waits for the door's goroutines.
func (d *Door) Close() {
	for _, c := range d.crowd.close() {
		c.end(dismissed, door.ErrStopping)
		c.socket.close()
	}
	d.stop()
	d.crowd.present.Wait()
	d.writers.stop()
	d.background.Wait()
}
