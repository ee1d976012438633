// Package httpdoor is the HTTP door: put, get, settle and events, as docs/openapi.yaml describes them.
// It acts for each caller through a client dialled with the caller's token, and so has no rights and no broker logic.
package httpdoor

import (
	"context"
	"net/http"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/tally"
	"github.com/ramify-mq/ramify/server/web"
)

// Path is what the path of every route starts with.
const Path = "/v1/"

// Config is what a Gateway needs.
type Config struct {
	Dial func(ctx context.Context, token string) (*client.Client, error)
	// Admit, if set, sees each request whose token is good. After an error, its connection is told so and closed.
	Admit func(*http.Request) error
	// Origins have passed CheckOrigin.
	Origins []string
	Limits  Limits
	// Memory is the server's budget.
	Memory *budget.Budget
}

// Gateway is an [http.Handler] for Path.
type Gateway struct {
	Config
	mux *http.ServeMux
	// stopping ends polls and streams.
	stopping context.Context
	stop     context.CancelFunc
	// waiting counts the polls and streams.
	waiting tally.Quota
	// bodies is charged for requests, and leased for the records of leases.
	bodies, leased *budget.Account
	// background closes what is no longer needed.
	background sync.WaitGroup
	closeOnce  sync.Once

	// mu guards the tables and all that is in them. Nothing waits for the network under it.
	mu      sync.Mutex
	closed  bool
	callers map[string]*caller
	pollers map[pollerKey]*poller
	leases  map[string]*lease
	// reservedLeases are about to be granted.
	reservedLeases int
	// spareProducers counts those of all callers.
	spareProducers int
}

// exchange is one request whose token is good.
type exchange struct {
	w      http.ResponseWriter
	r      *http.Request
	caller *caller
	queue  string
	// charged is its part of Gateway.bodies.
	charged *budget.Block
	// unsent is charged for the messages of a poll or a stream, until they are written. It is nil for other requests.
	unsent *budget.Account
	// evicted is set when others have needed that memory. Nothing more is written then.
	evicted atomic.Bool
	// unread is set while a part of the request's body may be still to come.
	unread bool
}

// Route is a method and a path, in the form of [http.ServeMux] and of OpenAPI.
type Route struct {
	Method, Path string
	serve        func(*Gateway, *exchange) error
}

const queuePath = Path + "queues/{domain}/{name}/"

// Routes is all that a Gateway serves.
var Routes = []Route{
	{http.MethodPost, queuePath + "put", (*Gateway).put},
	{http.MethodPost, queuePath + "get", (*Gateway).get},
	{http.MethodPost, queuePath + "settle", (*Gateway).settle},
	{http.MethodGet, queuePath + "events", (*Gateway).events},
}

// New makes a Gateway, which must be closed.
func New(config Config) *Gateway {
	g := &Gateway{Config: config, mux: http.NewServeMux(),
		callers: map[string]*caller{}, pollers: map[pollerKey]*poller{}, leases: map[string]*lease{}}
	g.waiting.Limit = int64(config.Limits.Waiting)
	g.bodies, g.leased = g.Memory.Account(budget.DoorsIn), g.Memory.Account(budget.Leases)
	g.stopping, g.stop = context.WithCancel(context.Background())
	for _, route := range Routes {
		g.handle(route.Path, func(x *exchange) error { return g.serve(route, x) })
	}
	g.handle(Path, func(*exchange) error {
		return refuse(codeNotFound, "there is no such route: use %squeues/DOMAIN/NAME/ with put, get, settle or events", Path)
	})
	return g
}

func (g *Gateway) handle(pattern string, serve func(*exchange) error) {
	g.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		x := &exchange{w: w, r: r, queue: r.PathValue("domain") + "/" + r.PathValue("name"), unread: r.ContentLength != 0}
		defer g.release(x)
		// A deadline that has passed cannot be moved, and each write sets its own.
		x.allowWriting(2 * maxWait)
		if err := serve(x); err != nil {
			g.fail(x, err)
		}
	})
}

func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	switch {
	case g.answerBrowser(w, r):
	case IsStray(r):
		g.fail(&exchange{w: w, r: r, unread: r.ContentLength != 0}, errStray(r.URL.EscapedPath()))
	default:
		g.mux.ServeHTTP(w, r)
	}
}

// IsStray reports whether an [http.ServeMux] would redirect a request to Path. The Gateway must be given it
// instead, since a caller such as curl takes a redirect for a put that is done.
func IsStray(r *http.Request) bool {
	given := r.URL.EscapedPath()
	clean := path.Clean(given)
	return clean != strings.TrimSuffix(given, "/") && strings.HasPrefix(clean, Path)
}

func errStray(given string) error {
	if strings.Contains(given, "/./") || strings.Contains(given, "/../") {
		return refuse(codeNotFound, "there is no route %.200q: if a domain or a queue is named . or .., write each dot as %%2E", given)
	}
	return refuse(codeNotFound, "there is no route %.200q: look for a doubled slash, as after an address that ends in one", given)
}

func (g *Gateway) serve(route Route, x *exchange) (err error) {
	if x.r.Method != route.Method {
		x.w.Header().Set("Allow", route.Method)
		return refuse(codeWrongMethod, "this route takes %s", route.Method)
	}
	if route.Method == http.MethodPost && x.r.URL.RawQuery != "" {
		return refuse(codeInvalid, "this route takes no query: give its fields in the body, as JSON")
	}
	token := web.Bearer(x.r)
	if token == "" {
		return refuse(codeUnauthorized, "a token is needed: send \"Authorization: Bearer TOKEN\", with one from `ramify invite client`")
	}
	if x.caller, err = g.admit(token); err != nil {
		return err
	}
	defer g.dismiss(x.caller)
	if g.Admit != nil {
		if err := g.Admit(x.r); err != nil {
			x.w.Header().Set("Connection", "close")
			return refuse(codeUnavailable, "%v", err)
		}
	}
	return g.explain(x, route.serve(g, x))
}

// patience is for a call that is finished even if its caller goes.
func (g *Gateway) patience() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), g.Limits.Patience)
}

// beginWaiting admits a poll or a stream. Its context ends when the caller goes, or the gateway stops.
func (g *Gateway) beginWaiting(x *exchange) (_ context.Context, end func(), err error) {
	if !g.waiting.Take(1) {
		return nil, nil, refuse(codeLimit, "%d polls and event streams are open here, which is the limit: use another proxy", g.Limits.Waiting)
	}
	ctx, cancel := context.WithCancel(x.r.Context())
	forget := context.AfterFunc(g.stopping, cancel)
	// A ResponseWriter must not be used once its handler has returned, and an eviction may come just then.
	var over sync.Once
	x.unsent = g.Memory.Reader(budget.DoorsOut, func() { over.Do(x.evict) })
	return ctx, func() {
		over.Do(func() {})
		x.unsent.Close()
		forget()
		cancel()
		g.waiting.Free(1)
	}, nil
}

// allowWriting gives the caller some time to take what is written next.
func (x *exchange) allowWriting(patience time.Duration) {
	_ = http.NewResponseController(x.w).SetWriteDeadline(time.Now().Add(patience))
	if x.evicted.Load() {
		x.evict()
	}
}

// evict fails the write that is under way, and all after it.
func (x *exchange) evict() {
	x.evicted.Store(true)
	_ = http.NewResponseController(x.w).SetWriteDeadline(time.Unix(1, 0))
}

// later runs work in the background, and is called under the mutex. A closed gateway has none left to do.
func (g *Gateway) later(work func()) {
	if !g.closed {
		g.background.Go(work)
	}
}

// Stop ends polls and event streams, now and from now on. Puts and settles go on.
func (g *Gateway) Stop() { g.stop() }

// Close gives every leased message back at no cost, and closes the clients.
func (g *Gateway) Close() {
	g.Stop()
	g.closeOnce.Do(func() {
		g.mu.Lock()
		for _, l := range g.leases {
			g.endLease(l)
		}
		for _, c := range g.callers {
			g.dropCaller(c)
		}
		g.closed = true
		g.mu.Unlock()
		g.background.Wait()
	})
}
