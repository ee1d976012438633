package httpdoor_test

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/server"
	httpdoor "github.com/ramify-mq/ramify/server/door/http"
	"github.com/ramify-mq/ramify/server/ingress"
	"github.com/ramify-mq/ramify/test/support/program"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestMain(m *testing.M) { program.InProcess(m) }

// door is an HTTP caller of a proxy.
type door struct {
	*Cluster
	proxy       *Proxy
	description *description
	url, token  string
}

func TestTheDoor(t *testing.T) {
	c := Start(t, 1)
	shared := door{Cluster: c, description: readDescription(t), token: c.Invite("client")}.atNewProxy("edge")
	behaviours := map[string]func(*testing.T, door){
		"bytes and types survive":                      bytesAndTypesSurvive,
		"a scheduled message waits":                    aScheduledMessageWaits,
		"a put in part has exact receipts":             aPutInPartHasExactReceipts,
		"a put follows a queue that is made anew":      aPutFollowsANewQueue,
		"a lost majority is unknown or unavailable":    aLostMajorityIsUnknownOrUnavailable,
		"verdicts are committed":                       verdictsAreCommitted,
		"a delayed release keeps its reason":           aDelayedReleaseKeepsItsReason,
		"a lease runs out, and only then":              aLeaseRunsOut,
		"a lease is for its queue and its grant":       aLeaseIsForItsQueueAndGrant,
		"a worker that changes does not wait":          aChangedWorkerDoesNotWait,
		"a worker keeps its place before a standby":    aChangedWorkerStaysBeforeAStandby,
		"a new poller waits for what is held":          aNewPollerWaitsForWhatIsHeld,
		"a standby waits for a worker that pauses":     aStandbyWaitsForAWorkerThatPauses,
		"a poller that is in use is not replaced":      aPollerInUseIsNotReplaced,
		"a token that ends takes only its own":         aTokenThatEndsTakesOnlyItsOwn,
		"a token that ends says so":                    aTokenThatEndsSaysSo,
		"an outage is told in plain words":             anOutageIsToldInPlainWords,
		"a reader is never told to give up for now":    aReaderIsAskedToComeBack,
		"names that a URL cannot hold are refused":     namesThatAURLCannotHoldAreRefused,
		"a poller keeps its priority and no message":   aPollerKeepsItsPriority,
		"an abandoned poll costs nothing":              anAbandonedPollCostsNothing,
		"a lone poller sees stored order":              aLonePollerSeesStoredOrder,
		"end users leave services some pollers":        endUsersLeaveServicesSomePollers,
		"alike pollers share":                          alikePollersShare,
		"an exclusive domain has one worker":           anExclusiveDomainHasOneWorker,
		"a kick and a revocation end polls":            aKickAndARevocationEndPolls,
		"a revocation ends the wait for tenure":        aRevocationEndsTheWaitForTenure,
		"a server that stops gives back":               aServerThatStopsGivesBack,
		"events are filtered":                          eventsAreFiltered,
		"events resume at a cursor":                    eventsResumeAtACursor,
		"a quiet reader's cursor advances":             aQuietReadersCursorAdvances,
		"state comes whole, and then its changes":      stateComesWhole,
		"a reader is told when it is cut off":          aReaderIsToldWhenItIsCutOff,
		"a void cursor gets a gap":                     aVoidCursorGetsAGap,
		"a reader that is turned away keeps its place": aReaderThatIsTurnedAwayKeepsItsPlace,
		"a slow reader of a stream loses nothing":      aSlowReaderLosesNothing,
		"a put waits for coherent subscribers":         aPutWaitsForCoherentSubscribers,
		"streams and state refuse with the cause":      streamsAndStateRefuseWithTheCause,
		"a stalled stream is cut off":                  aStalledStreamIsCutOff,
		"a stalled stream makes room for others":       aStalledStreamMakesRoom,
		"a lease keeps nothing of its message":         aLeaseKeepsNoMessage,
		"bad requests are refused":                     badRequestsAreRefused,
		"unfinished requests are refused":              unfinishedRequestsAreRefused,
		"tables have limits":                           tablesHaveLimits,
		"an end user is held to its issuer's limits":   anEndUserIsHeldToItsIssuersLimits,
		"an end user leaves leases for others":         anEndUserLeavesLeasesForOthers,
		"a stalled stream ends with its token":         aStalledStreamEndsWithItsToken,
		"browsers need the flag":                       browsersNeedTheFlag,
	}
	var ran atomic.Int64
	t.Cleanup(func() {
		if missing := shared.description.unshown(); int(ran.Load()) == len(behaviours) && !t.Failed() && len(missing) > 0 {
			t.Errorf("these are described, and the server never showed them: %v", missing)
		}
	})
	for name, behaviour := range behaviours {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ran.Add(1)
			own := shared
			own.Cluster = c.In(t)
			behaviour(t, own)
		})
	}
}

func (d door) atNewProxy(name string, origins ...string) door {
	return d.atProxyWith(server.Settings{Name: name, HTTPOrigins: origins})
}

func (d door) atProxyWithOneConnection(name string) door {
	return d.atProxyWith(server.Settings{Name: name, Limits: ingress.Limits{MaxConnections: 1}})
}

func (d door) atProxyWith(settings server.Settings) door {
	settings.Listen, settings.HTTP = "127.0.0.1:0", "127.0.0.1:0"
	config := server.ProxyConfig{Config: server.Config{Settings: settings, Join: d.Invite("proxy")}}
	d.proxy = &Proxy{Proxy: Must(server.StartProxy(d.Ctx, config))(d.T)}
	d.T.Cleanup(func() {
		d.proxy.Close()
		if left := d.proxy.Budget().Total() - d.proxy.Budget().Used(budget.Windows); left != 0 {
			d.T.Errorf("%d bytes are still charged", left)
		}
	})
	d.url = d.proxy.HTTP()
	return d
}

// limited is another gateway of the same proxy.
func (d door) limited(change func(*httpdoor.Limits)) door { return d.within(d.proxy.Budget(), change) }

func (d door) within(memory *budget.Budget, change func(*httpdoor.Limits)) door {
	config := httpdoor.Config{Memory: memory, Limits: httpdoor.DefaultLimits, Broker: d.proxy.Doors()}
	change(&config.Limits)
	g := httpdoor.New(config)
	listener := httptest.NewServer(g)
	d.T.Cleanup(listener.Close)
	d.T.Cleanup(g.Close)
	d.url = listener.URL
	return d
}

func (d door) as(token string) door {
	d.token = token
	return d
}

func (d door) domain(settings client.DomainSettings) {
	d.T.Helper()
	Must(d.Admin.ApplyDomain(d.Ctx, settings))(d.T)
}

// app is the state of a priority queue, which need not exist yet.
func (d door) app(queue string) client.AppInfo {
	if info, err := d.Admin.Queue(d.Ctx, queue); err == nil && len(info.Apps) > 0 {
		return info.Apps[0]
	}
	return client.AppInfo{}
}

type message struct {
	Body, Lease, Reason string
	Attempt, Epoch      int
	Gap                 *client.Gap
	Key, Cursor         string
	Delete              bool
}

type reply struct {
	status   int
	text     string
	Error    struct{ Code, Message string }
	Messages []message
	Receipts []struct {
		Offset, Subscribers int
		Duplicate           bool
	}
	Unknown int
	NotHeld []string `json:"not_held"`
}

func (r reply) bodies() string {
	var bodies []string
	for _, m := range r.Messages {
		bodies = append(bodies, m.Body)
	}
	return strings.Join(bodies, " ")
}

func (d door) request(ctx context.Context, method, path string, body io.Reader) *http.Request {
	request := Must(http.NewRequestWithContext(ctx, method, d.url+"/v1/queues/"+path, body))(d.T)
	request.Header.Set("Authorization", "Bearer "+d.token)
	return request
}

// read holds an answer against the description.
func (d door) read(verb string, response *http.Response) (r reply) {
	d.T.Helper()
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	r.status, r.text = response.StatusCode, string(text)
	described := d.description.response(verb, r.status)
	if err == nil {
		err = d.description.check(described, response.Header.Get("Content-Type"), text)
	}
	_ = json.Unmarshal(text, &r)
	if err != nil || r.status != http.StatusOK && !slices.Contains(described.Codes, r.Error.Code) {
		d.T.Errorf("%s answered %d %.300s, which is not as described: %v", verb, r.status, text, err)
	}
	d.description.shown.Store(r.Error.Code, true)
	return r
}

// post takes a path such as "priority/jobs/get". It may be called from any goroutine.
func (d door) post(path, body string) reply {
	d.T.Helper()
	response, err := http.DefaultClient.Do(d.request(d.Ctx, "POST", path, strings.NewReader(body)))
	if err != nil {
		d.T.Errorf("%s: %v", path, err)
		return reply{}
	}
	r := d.read(lastWord(path), response)
	if r.status == http.StatusOK && body != "" {
		if err := d.description.check(d.description.operation(lastWord(path)).RequestBody, "application/json", []byte(body)); err != nil {
			d.T.Errorf("%s took %.200s, which is not as described: %v", path, body, err)
		}
	}
	return r
}

// expect takes the code "" for success.
func (d door) expect(code, path, body string) reply {
	d.T.Helper()
	r := d.post(path, body)
	if r.status == 0 || r.Error.Code != code {
		d.T.Fatalf("%s with %.200s answered %d %.300s, want the code %q", path, body, r.status, r.text, code)
	}
	return r
}

func (d door) put(queue string, bodies ...string) {
	d.T.Helper()
	d.expect("", queue+"/put", `{"messages":[{"body":"`+strings.Join(bodies, `"},{"body":"`)+`"}]}`)
}

// get wants messages with these bodies.
func (d door) get(queue, options, bodies string) []message {
	d.T.Helper()
	r := d.expect("", queue+"/get", options)
	if r.bodies() != bodies {
		d.T.Fatalf("a get with %s gave %.300s, want %q", options, r.text, bodies)
	}
	return r.Messages
}

// verdict is a field of a settle.
func verdict(name string, messages ...message) string {
	var leases []string
	for _, m := range messages {
		leases = append(leases, `"`+m.Lease+`"`)
	}
	return `"` + name + `":[` + strings.Join(leases, ",") + "]"
}

func (d door) settle(code, queue string, fields ...string) reply {
	d.T.Helper()
	return d.expect(code, queue+"/settle", "{"+strings.Join(fields, ",")+"}")
}

// background posts, and gives the reply when it has come.
func (d door) background(path, body string) <-chan reply {
	replied := make(chan reply, 1)
	go func() { replied <- d.post(path, body) }()
	return replied
}

type eventStream struct {
	door
	*bufio.Reader
}

func (d door) open(request *http.Request) eventStream {
	d.T.Helper()
	response := Must(http.DefaultClient.Do(request))(d.T)
	d.T.Cleanup(func() { response.Body.Close() })
	if response.StatusCode != http.StatusOK || response.Header.Get("Content-Type") != "text/event-stream" {
		d.T.Fatalf("events answered %s", d.read("events", response).text)
	}
	return eventStream{d, bufio.NewReader(response.Body)}
}

func (d door) events(path string) eventStream { return d.open(d.request(d.Ctx, "GET", path, nil)) }

// next returns a message or a gap.
func (s eventStream) next() (m message, data string) {
	s.T.Helper()
	for {
		e := s.nextEvent()
		if e.name == "live" {
			continue
		}
		s.Check(json.Unmarshal([]byte(e.data), &m))
		if (e.name == "gap") != (m.Gap != nil) {
			s.T.Errorf("%s has the wrong name", e.data)
		}
		return m, e.data
	}
}

type event struct{ name, id, data string }

// nextEvent leaves out a block without data, and its ID with it, as some readers do.
func (s eventStream) nextEvent() (e event) {
	s.T.Helper()
	for {
		line := strings.TrimSuffix(Must(s.ReadString('\n'))(s.T), "\n")
		switch field, value, _ := strings.Cut(line, ": "); {
		case field == "event":
			e.name = value
		case field == "id":
			e.id = value
		case field == "data":
			e.data = value
		case line == "" && e.data == "":
			e = event{}
		case line == "":
			s.Check(s.description.check(s.description.response("events", http.StatusOK), "text/event-stream", []byte(e.data)))
			return e
		}
	}
}
