package console

import (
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

var errBadRequest = errors.New("bad request")

// problem is the body of every answer that is not a success.
type problem struct {
	Error string `json:"error"`
}

// addCalls registers the JSON calls. No call has a body: its arguments are in the query, and its secret is in the Authorization header.
func (c *Console) addCalls() {
	c.mux.HandleFunc("POST "+apiPath+"sign-in", c.signIn)
	c.mux.HandleFunc("POST "+apiPath+"sign-out", func(w http.ResponseWriter, r *http.Request) {
		c.sessions.signOut(web.Bearer(r))
		writeJSON(w, http.StatusOK, struct{}{})
	})
	handle(c, "GET", "status", func(ctx context.Context, c *client.Client, _ url.Values) (client.Status, error) {
		return c.Admin().Status(ctx)
	})
	handle(c, "GET", "domains", func(ctx context.Context, c *client.Client, _ url.Values) ([]client.Domain, error) {
		return c.Admin().Domains(ctx)
	})
	handle(c, "GET", "queues", searchQueues)
	handle(c, "GET", "queue", aboutQueue(client.Admin.Queue))
	handle(c, "GET", "tree", aboutQueue(client.Admin.Tree))
	handle(c, "GET", "why", aboutQueue(client.Admin.Why))
	handle(c, "GET", "messages", c.messages)
	handle(c, "POST", "redrive", func(ctx context.Context, c *client.Client, query url.Values) (struct{}, error) {
		return struct{}{}, c.Admin().Redrive(ctx, query.Get("queue"), query.Get("app"))
	})
	handle(c, "POST", "purge", func(ctx context.Context, c *client.Client, query url.Values) (struct{}, error) {
		return struct{}{}, c.Admin().Purge(ctx, query.Get("queue"), client.PurgeOptions{App: query.Get("app"), Dead: query.Has("dead")})
	})
}

type call[Answer any] func(context.Context, *client.Client, url.Values) (Answer, error)

func aboutQueue[Answer any](ask func(client.Admin, context.Context, string) (Answer, error)) call[Answer] {
	return func(ctx context.Context, c *client.Client, query url.Values) (Answer, error) {
		return ask(c.Admin(), ctx, query.Get("queue"))
	}
}

func searchQueues(ctx context.Context, c *client.Client, query url.Values) (client.QueuePage, error) {
	search := client.QueueSearch{Text: query.Get("search"), Limit: queuesInPage}
	if query.Has("skip") {
		var err error
		if search.Skip, err = strconv.Atoi(query.Get("skip")); err != nil {
			return client.QueuePage{}, fmt.Errorf("%w: skip is not a number", errBadRequest)
		}
	}
	return c.Admin().SearchQueues(ctx, search)
}

// handle adds a call that needs a session.
func handle[Answer any](c *Console, method, name string, run call[Answer]) {
	c.mux.HandleFunc(method+" "+apiPath+name, func(w http.ResponseWriter, r *http.Request) {
		connected, err := c.sessions.use(web.Bearer(r))
		if err != nil {
			writeError(w, err)
			return
		}
		// URL.Query would skip what it cannot read, and a purge without its app is one of all apps.
		query, err := url.ParseQuery(r.URL.RawQuery)
		if err != nil {
			writeError(w, fmt.Errorf("%w: %w", errBadRequest, err))
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), callPatience)
		defer cancel()
		answer, err := run(ctx, connected, query)
		if err != nil {
			if statusOf(err) == http.StatusUnauthorized {
				c.sessions.signOut(web.Bearer(r))
			}
			writeError(w, err)
			return
		}
		writeJSON(w, http.StatusOK, answer)
	})
}

func (c *Console) signIn(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), callPatience)
	defer cancel()
	secret, err := c.sessions.signIn(ctx, web.Bearer(r))
	if err != nil {
		writeError(w, err)
		return
	}
	writeJSON(w, http.StatusOK, struct {
		Session string `json:"session"`
	}{secret})
}

func statusOf(err error) int {
	switch {
	case errors.Is(err, errSignedOut), errors.Is(err, errBadTicket), errors.Is(err, client.ErrUnauthorized), errors.Is(err, client.ErrClosed):
		return http.StatusUnauthorized
	case errors.Is(err, client.ErrForbidden):
		return http.StatusForbidden
	case errors.Is(err, client.ErrNotFound):
		return http.StatusNotFound
	case errors.Is(err, client.ErrRefused), errors.Is(err, errBadRequest):
		return http.StatusBadRequest
	}
	return http.StatusServiceUnavailable
}

func writeError(w http.ResponseWriter, err error) { writeJSON(w, statusOf(err), problem{err.Error()}) }

func writeJSON[Body any](w http.ResponseWriter, status int, body Body) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	// It fails only when the browser has gone.
	_ = json.NewEncoder(w).Encode(body)
}
