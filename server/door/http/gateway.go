// Package httpdoor is the HTTP door: put, get, settle and events, as docs/openapi.yaml describes them.
// It acts for each caller through that caller's [door.Token], and so has no rights of its own.
// Start at Gateway.serve, which admits a request, and then read the file that is named after its route.
package httpdoor

import (
	"context"
	"errors"
	"net/http"
	"path"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/tally"
	"github.com/ramify-mq/ramify/server/door"
	"github.com/ramify-mq/ramify/server/web"
)

// Path is what the path of every route starts with.
const Path = "/v1/"

// Config is what a Gateway needs.
type Config struct {
	Broker *door.Broker
	// Ready, if set, returns why the server takes no request yet, or nil.
	Ready func() error
	// Admit, if set, sees each request whose token is good. After an error, its connection is told so and closed.
	Admit func(*http.Request) error
	// AdmitStream, if set, counts an event stream among the server's connections until free is called, or says that there is no room.
	AdmitStream func(http.ResponseWriter, *http.Request) (free func(), err error)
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
	// stopping ends polls and streams. closed also refuses all other requests.
	stopping context.Context
	stop     context.CancelFunc
	closed   atomic.Bool
	// polls and streams count those that are open.
	polls   tally.Quota
	streams atomic.Int64
	// bodies is charged for the bodies of requests.
	bodies  *budget.Account
	pollers *pollerTable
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

// IsEventsPath reports whether a path is that of an event stream.
func IsEventsPath(path string) bool {
	return strings.HasPrefix(path, Path+"queues/") && strings.HasSuffix(path, "/events")
}

// New makes a Gateway, which must be closed.
func New(config Config) *Gateway {
	g := &Gateway{Config: config, mux: http.NewServeMux(), bodies: config.Memory.Account(budget.DoorsIn)}
	g.stopping, g.stop = context.WithCancel(context.Background())
	g.pollers = &pollerTable{stopping: g.stopping, limits: config.Limits, memory: config.Memory,
		leaseRecords: config.Memory.Account(budget.Leases), pollers: map[pollerKey]*poller{}, leases: map[string]*lease{}, userLeases: map[string]int{}}
	for _, route := range Routes {
		g.handle(route.Path, func(x *exchange) error { return g.serve(route, x) })
	}
	g.handle(Path, func(*exchange) error {
		return door.Refuse(door.CodeNotFound, "there is no such route: use %squeues/DOMAIN/NAME/ with put, get, settle or events", Path)
	})
	return g
}

func (g *Gateway) newExchange(w http.ResponseWriter, r *http.Request) *exchange {
	return &exchange{config: &g.Config, w: w, r: r, body: door.Charge{Account: g.bodies}, unread: r.ContentLength != 0}
}

func (g *Gateway) handle(pattern string, serve func(*exchange) error) {
	g.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		x := g.newExchange(w, r)
		x.queue = r.PathValue("domain") + "/" + r.PathValue("name")
		defer x.body.Release()
		// A deadline that has passed cannot be moved, so this one outlasts the longest wait. Each write then sets its own.
		x.allowWriting(2 * maxWait)
		if err := serve(x); err != nil {
			x.fail(err)
		}
	})
}

func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	switch {
	case g.newExchange(w, r).answerBrowser():
	case IsStray(r):
		g.newExchange(w, r).fail(errStray(r.URL.EscapedPath()))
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
		return door.Refuse(door.CodeNotFound, "there is no route %.200q: if a domain or a queue is named . or .., write each dot as %%2E", given)
	}
	return door.Refuse(door.CodeNotFound, "there is no route %.200q: look for a doubled slash, as after an address that ends in one", given)
}

func (g *Gateway) serve(route Route, x *exchange) error {
	if x.r.Method != route.Method {
		x.w.Header().Set("Allow", route.Method)
		return door.Refuse(codeWrongMethod, "this route takes %s", route.Method)
	}
	if route.Method == http.MethodPost && x.r.URL.RawQuery != "" {
		return door.Refuse(door.CodeInvalid, "this route takes no query: give its fields in the body, as JSON")
	}
	if err := g.admit(x); err != nil {
		return err
	}
	defer x.token.Release()
	return g.explain(x, route.serve(g, x))
}

// admit sets the exchange's token, which must then be released, or says why the request is not served.
func (g *Gateway) admit(x *exchange) (err error) {
	text := web.Bearer(x.r)
	if text == "" {
		return door.Refuse(door.CodeUnauthorized, "a token is needed: send \"Authorization: Bearer TOKEN\", with one from `ramify invite client`")
	}
	if g.closed.Load() {
		return door.ErrStopping
	}
	if g.Ready != nil {
		if err := g.Ready(); err != nil {
			return err
		}
	}
	x.token, err = g.Broker.Admit(x.r.Context(), text, g.Limits.Patience)
	if err != nil || g.Admit == nil {
		return err
	}
	if err := g.Admit(x.r); err != nil {
		x.token.Release()
		x.w.Header().Set("Connection", "close")
		return door.Refuse(door.CodeUnavailable, "%v", err)
	}
	return nil
}

// explain replaces an error that says only that a request was cut short with the reason why it was.
func (g *Gateway) explain(x *exchange, err error) error {
	if !errors.Is(err, leaf.ErrClosed) && !errors.Is(err, context.Canceled) {
		return err
	}
	if ended := x.token.Err(); errors.Is(ended, leaf.ErrRefused) {
		return ended
	}
	if g.stopping.Err() != nil {
		return door.ErrStopping
	}
	return door.ErrInterrupted
}

// patience bounds a call that is finished even if its caller goes.
func (g *Gateway) patience() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), g.Limits.Patience)
}

// beginWaiting starts a poll or a stream. Its context ends when the caller goes, its token ends, or the gateway stops.
func (g *Gateway) beginWaiting(x *exchange) (_ context.Context, end func()) {
	ctx, cancel := context.WithCancel(x.r.Context())
	forgetStop := context.AfterFunc(g.stopping, cancel)
	// A ResponseWriter must not be used once its handler has returned, and an eviction may come just then.
	var over sync.Once
	evict := func() { over.Do(x.evict) }
	x.unsent = g.Memory.Reader(budget.DoorsOut, evict)
	forgetToken := x.token.WhenEnded(cancel, evict)
	return ctx, func() {
		over.Do(func() {})
		x.unsent.Close()
		forgetStop()
		forgetToken()
		cancel()
	}
}

// Streams is the number of event streams that are open.
func (g *Gateway) Streams() int { return int(g.streams.Load()) }

// Stop ends polls and event streams, now and from now on. Puts and settles go on.
func (g *Gateway) Stop() { g.stop() }

// Close refuses all further requests, and gives every leased message back at no cost. It waits until the broker knows.
func (g *Gateway) Close() {
	g.Stop()
	g.closed.Store(true)
	g.pollers.close()
}
