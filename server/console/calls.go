package console

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/server/web"
)

const (
	apiPath = Path + "api/"
	// callPatience is longer than a failover, and than the cluster's own wait for a silent node.
	callPatience = 8 * time.Second
	queuesInPage = 50
)

var (
	errBadRequest = errors.New("bad request")
	errMadeAnew   = errors.New("has been removed and made anew")
)

// problem is the body of every answer that is not a success.
type problem struct {
	Error string `json:"error"`
}

// addCalls registers the JSON calls. No call has a body: its arguments are in the query, and its secret is in the Authorization header.
func (c *Console) addCalls() {
	c.handle("POST", "sign-in", func(ctx context.Context, r *http.Request) (any, error) {
		secret, err := c.sessions.signIn(ctx, web.Bearer(r))
		return map[string]string{"session": secret}, err
	})
	c.handle("POST", "sign-out", func(_ context.Context, r *http.Request) (any, error) {
		return struct{}{}, c.sessions.signOut(web.Bearer(r))
	})
	c.inSession("GET", "status", func(q call) (any, error) { return q.Admin().Status(q.ctx) })
	c.inSession("GET", "domains", func(q call) (any, error) { return q.Admin().Domains(q.ctx) })
	c.inSession("GET", "queues", searchQueues)
	c.inSession("GET", "queue", func(q call) (any, error) { return q.Admin().Queue(q.ctx, q.Get("queue")) })
	c.inSession("GET", "tree", func(q call) (any, error) { return q.Admin().Tree(q.ctx, q.Get("queue")) })
	c.inSession("GET", "why", func(q call) (any, error) { return q.Admin().Why(q.ctx, q.Get("queue")) })
	c.inSession("GET", "messages", c.messages)
	c.inSession("GET", "entries", c.entries)
	c.inSession("POST", "redrive", redrive)
	c.inSession("POST", "retry", retry)
	c.inSession("POST", "purge", purge)
}

// call is a request of a browser that has signed in: its session's client, and its query.
type call struct {
	ctx context.Context
	*client.Client
	url.Values
}

// skip is the number of matches before the page that is asked for.
func (q call) skip() (int, error) {
	skip, err := strconv.Atoi(cmp.Or(q.Get("skip"), "0"))
	if err != nil || skip < 0 {
		return 0, fmt.Errorf("%w: skip is not a number from 0 up", errBadRequest)
	}
	return skip, nil
}

func searchQueues(q call) (any, error) {
	skip, err := q.skip()
	if err != nil {
		return nil, err
	}
	return q.Admin().SearchQueues(q.ctx, client.QueueSearch{Text: q.Get("search"), Domain: q.Get("domain"), Sort: q.Get("sort"), Skip: skip, Limit: queuesInPage})
}

// handle adds a call, whose answer or error is sent as JSON.
func (c *Console) handle(method, name string, run func(context.Context, *http.Request) (any, error)) {
	c.mux.HandleFunc(method+" "+apiPath+name, func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), callPatience)
		defer cancel()
		answer, err := run(ctx, r)
		if err != nil {
			writeJSON(w, statusOf(err), problem{err.Error()})
			return
		}
		writeJSON(w, http.StatusOK, answer)
	})
}

// inSession adds a call that needs a session.
func (c *Console) inSession(method, name string, run func(call) (any, error)) {
	c.handle(method, name, func(ctx context.Context, r *http.Request) (any, error) {
		answer, err := c.runInSession(ctx, r, run)
		if errors.Is(err, client.ErrUnauthorized) {
			// Should this not be saved, the token is refused again after a restart.
			_ = c.sessions.signOut(web.Bearer(r))
		}
		return answer, err
	})
}

func (c *Console) runInSession(ctx context.Context, r *http.Request, run func(call) (any, error)) (any, error) {
	connected, err := c.sessions.use(ctx, web.Bearer(r))
	if err != nil {
		return nil, err
	}
	// URL.Query would skip what it cannot read, and a purge without its app is one of all apps.
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errBadRequest, err)
	}
	return run(call{ctx, connected, query})
}

func statusOf(err error) int {
	switch {
	case errors.Is(err, errSignedOut), errors.Is(err, errBadTicket), errors.Is(err, client.ErrUnauthorized):
		return http.StatusUnauthorized
	case errors.Is(err, client.ErrForbidden):
		return http.StatusForbidden
	case errors.Is(err, client.ErrNotFound):
		return http.StatusNotFound
	case errors.Is(err, client.ErrRefused), errors.Is(err, errBadRequest), errors.Is(err, errMadeAnew):
		return http.StatusBadRequest
	}
	return http.StatusServiceUnavailable
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	// It fails only when the browser has gone.
	_ = json.NewEncoder(w).Encode(body)
}
