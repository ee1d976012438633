package console_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/server"
	"github.com/ramify-mq/ramify/server/console"
	"github.com/ramify-mq/ramify/test/support/program"
	"github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestMain(m *testing.M) { program.InProcess(m) }

// everyCall is all that needs a session, with the changes last.
var everyCall = []string{"GET status", "GET domains", "GET queues", "GET queue?queue=jobs", "GET tree?queue=jobs", "GET why?queue=jobs",
	"GET messages?queue=jobs", "GET entries?queue=state/jobs", "POST redrive?queue=jobs", "POST retry?queue=jobs&offsets=0", "POST purge?queue=jobs"}

// visitor talks to a console without a socket in between, unless it has an address.
type visitor struct {
	t       *testing.T
	pages   http.Handler
	address string
	secret  string
}

// call takes headers as names and values.
func (v visitor) call(request string, headers ...string) (status int, body string) {
	v.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	r := testcluster.Must(http.NewRequestWithContext(v.t.Context(), method, v.address+"/console/api/"+path, nil))(v.t)
	r.Header.Set("Authorization", "Bearer "+v.secret)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	r.Host = r.Header.Get("Host")
	if v.pages != nil {
		answer := httptest.NewRecorder()
		v.pages.ServeHTTP(answer, r)
		return answer.Code, answer.Body.String()
	}
	answer := testcluster.Must(http.DefaultClient.Do(r))(v.t)
	defer answer.Body.Close()
	var read bytes.Buffer
	testcluster.Must(read.ReadFrom(answer.Body))(v.t)
	return answer.StatusCode, read.String()
}

func (v visitor) expect(want int, request string, headers ...string) string {
	v.t.Helper()
	status, body := v.call(request, headers...)
	if status != want {
		v.t.Fatalf("%s with %q gives %d %.300s, want %d", request, headers, status, body, want)
	}
	return body
}

func answerTo[Answer any](v visitor, request string) (answer Answer) {
	v.t.Helper()
	if err := json.Unmarshal([]byte(v.expect(http.StatusOK, request)), &answer); err != nil {
		v.t.Fatal(err)
	}
	return answer
}

func (v visitor) signIn(ticket string) visitor {
	v.t.Helper()
	v.address, v.secret, _ = strings.Cut(ticket, "/console/#code=")
	v.secret = answerTo[struct{ Session string }](v, "POST sign-in").Session
	return v
}

func signIn(c *testcluster.Cluster, t *testing.T, token string, addrs ...string) visitor {
	t.Helper()
	admin := c.In(t).DialWith(client.Config{Token: token, Addrs: addrs}).Admin()
	return visitor{t: t}.signIn(testcluster.Must(admin.ConsoleTicket(c.Ctx))(t).URL)
}

func put(c *testcluster.Cluster, queue string, messages ...client.Message) {
	c.T.Helper()
	producer := testcluster.Must(c.Dial().Producer(c.Ctx, queue, client.ProducerOptions{}))(c.T)
	for _, m := range messages {
		testcluster.Must(producer.PutAsync(c.Ctx, m))(c.T)
	}
	if err := producer.Close(); err != nil {
		c.T.Fatal(err)
	}
}

func TestTheConsole(t *testing.T) {
	c := testcluster.Start(t, 1, func(config *server.NodeConfig) { config.HTTP = "127.0.0.1:0" })
	for name, test := range map[string]func(*testing.T, *testcluster.Cluster){
		"answers only its own pages, and only with a session": answersOnlyItsOwnPages,
		"lets in only admins, also on a proxy":                letsInOnlyAdmins,
		"ends a session with its token":                       endsWithTheToken,
		"keeps sessions through a restart, until they end":    keepsSessions,
		"works with files that are damaged or full":           survivesItsFiles,
		"bounds sessions":                                     boundsSessions,
		"searches and pages queues":                           searchesQueues,
		"bounds the entries that it sorts":                    boundsEntries,
		"pages previews of messages":                          pagesMessages,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, c.In(t))
		})
	}
}

func answersOnlyItsOwnPages(t *testing.T, c *testcluster.Cluster) {
	put(c, "jobs", client.Message{Body: []byte("private")})
	put(c, "state/jobs", client.Message{Key: "private"})
	v := signIn(c, t, c.Token)
	_, unusedCode, _ := strings.Cut(testcluster.Must(c.Admin.ConsoleTicket(c.Ctx))(t).URL, "#code=")
	for _, request := range everyCall {
		for _, secret := range []string{"", "wrong", unusedCode} {
			visitor{t: t, address: v.address, secret: secret}.expect(http.StatusUnauthorized, request)
		}
		v.expect(http.StatusForbidden, request, "Sec-Fetch-Site", "cross-site")
		v.expect(http.StatusForbidden, request, "Sec-Fetch-Site", "same-site")
		v.expect(http.StatusForbidden, request, "Origin", "http://127.0.0.1:1")
		v.expect(http.StatusForbidden, request, "Origin", "null")
		v.expect(http.StatusForbidden, request, "Origin", "http://other.test", "Ramify-Page-Origin", "http://mq.test")
		v.expect(http.StatusMisdirectedRequest, request, "Host", "localhost.rebound.test", "Sec-Fetch-Site", "same-origin")
	}
	v.expect(http.StatusNotFound, "GET purge?queue=jobs")
	v.expect(http.StatusBadRequest, "POST purge?queue=jobs&app=%zz")
	for _, query := range []string{"offsets=", "offsets=0,x", "offsets=0" + strings.Repeat(",0", 25), "id=0"} {
		v.expect(http.StatusBadRequest, "POST purge?queue=jobs&"+query)
	}
	v.expect(http.StatusOK, "POST purge?queue=jobs&offsets=0&scheduled")
	if c.Info("jobs").Apps[0].Lag != 1 {
		t.Fatal("a request that was refused, or was for a scheduled message, has purged the queue")
	}
	for _, request := range everyCall {
		v.expect(http.StatusOK, request, "Host", "localhost:9", "Origin", "http://localhost:9")
	}
	v.expect(http.StatusOK, "POST sign-out", "Host", "[::1]:9")
	v.expect(http.StatusUnauthorized, "GET status")

	page := testcluster.Must(http.Get(v.address))(t)
	defer page.Body.Close()
	policy := page.Header.Get("Content-Security-Policy")
	if page.StatusCode != http.StatusOK || page.Request.URL.Path != console.Path || !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("/ leads to %s at %s, with the policy %q", page.Status, page.Request.URL, policy)
	}
}

func letsInOnlyAdmins(t *testing.T, c *testcluster.Cluster) {
	proxy := c.AddProxy("edge")
	if _, err := c.Dial(proxy.Addr()).Admin().ConsoleTicket(c.Ctx); !errors.Is(err, client.ErrNotFound) || !strings.Contains(err.Error(), "--serve") {
		t.Errorf("a proxy without HTTP answers %v", err)
	}
	proxy.Close()
	proxy.Config.HTTP = "127.0.0.1:0"
	proxy.Start()
	for _, addr := range []string{c.Nodes[0].Addr(), proxy.Addr()} {
		admin := c.DialWith(client.Config{Token: c.Invite("client"), Addrs: []string{addr}}).Admin()
		if _, err := admin.ConsoleTicket(c.Ctx); !errors.Is(err, client.ErrForbidden) {
			t.Errorf("a client's token gives %v", err)
		}
	}
	if v := signIn(c, t, c.Token, proxy.Addr()); v.address != proxy.HTTP() || len(answerTo[client.Status](v, "GET status").Nodes) != 1 {
		t.Errorf("the proxy's console is at %s, or does not show the node", v.address)
	}
}

func endsWithTheToken(t *testing.T, c *testcluster.Cluster) {
	token := c.Invite("admin")
	v := signIn(c, t, token)
	v.expect(http.StatusOK, "GET status")
	if err := c.Admin.RevokeToken(c.Ctx, token); err != nil {
		t.Fatal(err)
	}
	c.Await("the session has ended", func() bool {
		status, _ := v.call("GET status")
		return status == http.StatusUnauthorized
	})
}

func newConsole(c *testcluster.Cluster, files console.Files) *console.Console {
	return console.New(console.Config{Files: files, Dial: func(ctx context.Context, token string) (*client.Client, error) {
		return c.Nodes[0].DialLocal(ctx, client.Config{Token: token})
	}})
}

func boundsSessions(t *testing.T, c *testcluster.Cluster) {
	pages := newConsole(c, nil)
	defer pages.Close()
	now := time.Now()
	pages.SetClock(func() time.Time { return now })
	enter := func(expires time.Time) visitor {
		now = now.Add(time.Millisecond)
		return visitor{t: t, pages: pages}.signIn(pages.Ticket(c.Token, expires))
	}
	busy, idle, expiring := enter(time.Time{}), enter(time.Time{}), enter(now.Add(time.Minute))
	now = now.Add(time.Minute)
	expiring.expect(http.StatusUnauthorized, "GET domains")
	for range 23 {
		now = now.Add(30 * time.Minute)
		busy.expect(http.StatusOK, "GET domains")
	}
	idle.expect(http.StatusUnauthorized, "GET domains")
	now = now.Add(30 * time.Minute)
	busy.expect(http.StatusUnauthorized, "GET domains")

	first, second := enter(time.Time{}), enter(time.Time{})
	for range 63 {
		enter(time.Time{})
	}
	first.expect(http.StatusUnauthorized, "GET domains")
	second.expect(http.StatusOK, "GET domains")
}

func searchesQueues(t *testing.T, c *testcluster.Cluster) {
	maker := c.Dial()
	for i := range 53 {
		testcluster.Must(maker.Producer(c.Ctx, fmt.Sprintf("broadcast/Tenant-%02d", i), client.ProducerOptions{}))(t)
	}
	v := signIn(c, t, c.Token)
	for query, want := range map[string]string{
		"search=tenant":          "50 of 53 from broadcast/Tenant-00",
		"search=tenant&skip=50":  "3 of 53 from broadcast/Tenant-50",
		"search=tenant&skip=999": "0 of 53",
		"search=-4+TENANT":       "10 of 10 from broadcast/Tenant-40",
		"search=nothing":         "0 of 0",
	} {
		page := answerTo[client.QueuePage](v, "GET queues?"+query)
		got := fmt.Sprintf("%d of %d", len(page.Queues), page.Matches)
		if len(page.Queues) > 0 {
			got += " from " + page.Queues[0].Name
		}
		if got != want || page.Queues == nil {
			t.Errorf("%s gives %s, want %s", query, got, want)
		}
	}
	for _, query := range []string{"skip=-1", "skip=x", "search=" + strings.Repeat("x", 301)} {
		v.expect(http.StatusBadRequest, "GET queues?"+query)
	}
}

func boundsEntries(t *testing.T, c *testcluster.Cluster) {
	odd := `a*?["\b`
	messages := []client.Message{{Key: odd + "c"}, {Key: "abc"}}
	for i := range 10_000 {
		messages = append(messages, client.Message{Key: fmt.Sprint("k", i)})
	}
	put(c, "state/many", messages...)
	v := signIn(c, t, c.Token)
	for query, want := range map[string]string{
		"":                            "25 of 10000, partial: true",
		"key=k":                       "25 of 10000, partial: false",
		"key=k999&skip=10":            "1 of 11, partial: false",
		"key=k999&skip=99":            "0 of 11, partial: false",
		"key=a*":                      "1 of 1, partial: false",
		"key=" + url.QueryEscape(odd): "1 of 1, partial: false",
	} {
		page := answerTo[struct {
			Entries []struct{}
			Matches int
			Partial bool
		}](v, "GET entries?queue=state/many&"+query)
		if got := fmt.Sprintf("%d of %d, partial: %t", len(page.Entries), page.Matches, page.Partial); got != want {
			t.Errorf("%s gives %s, want %s", query, got, want)
		}
	}
	put(c, "stream/plain", client.Message{})
	v.expect(http.StatusBadRequest, "GET entries?queue=stream/plain")
}

func pagesMessages(t *testing.T, c *testcluster.Cluster) {
	messages := make([]client.Message, 30)
	messages[0] = client.Message{Body: bytes.Repeat([]byte("x"), 1<<20), Props: client.Props{"nan": math.NaN(), "big": math.MaxInt64}}
	put(c, "previews", messages...)
	v := signIn(c, t, c.Token)
	first := v.expect(http.StatusOK, "GET messages?queue=previews")
	for _, want := range []string{`"next":25`, `"size":1048576,"cut":true`, `"NaN"`, `"9223372036854775807"`} {
		if !strings.Contains(first, want) || len(first) > 16<<10 {
			t.Errorf("the first page has %d bytes, or lacks %s", len(first), want)
		}
	}
	if rest := v.expect(http.StatusOK, "GET messages?queue=previews&from=25"); strings.Count(rest, `"offset"`) != 5 || !strings.Contains(rest, `"next":0`) {
		t.Errorf("the last page is %s", rest)
	}
	v.expect(http.StatusBadRequest, "GET messages?queue=previews&filter=a%3D1")
	v.expect(http.StatusNotFound, "GET messages?queue=absent")
}
