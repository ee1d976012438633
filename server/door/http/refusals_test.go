package httpdoor_test

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/budget"
	httpdoor "github.com/ramify-mq/ramify/server/door/http"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// raw sends a request as it is given, and reads nothing.
func (d door) raw(method, path, header, body string) net.Conn {
	conn := Must(net.Dial("tcp", strings.TrimPrefix(d.url, "http://")))(d.T)
	d.T.Cleanup(func() { conn.Close() })
	deadline, _ := d.Ctx.Deadline()
	d.Check(conn.SetDeadline(deadline))
	Must(fmt.Fprintf(conn, "%s /v1/queues/%s HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer %s\r\n%s\r\n\r\n%s", method, path, d.token, header, body))(d.T)
	return conn
}

func (d door) expectOn(conn net.Conn, verb, code string) {
	d.T.Helper()
	if r := d.read(verb, Must(http.ReadResponse(bufio.NewReader(conn), nil))(d.T)); r.Error.Code != code {
		d.T.Errorf("%s answered %s, want the code %s", verb, r.text, code)
	}
}

func badRequestsAreRefused(t *testing.T, d door) {
	const one = `{"messages":[{"body":"a"}]}`
	for _, body := range []string{"", "hello", "[]", "{}", `{"body":"a"}`, `{"messages":{}}`, `{"messages":[1]}`, `{"messages":[null]}`, `{"messages":[[]]}`,
		`{"messages":[{"bodi":"a"}]}`, `{"messages":[{"body":"a"}`, one + one, "{\"messages\":[{\"body\":\"\xff\"}]}", strings.Repeat("[", 100_000)} {
		d.expect("invalid", "priority/bad/put", body)
	}
	for _, body := range []string{"[]", "{} {}", `{"wait":30}`, `{"wait":"soon"}`, `{"wait":"-1s"}`, `{"wait":"6m"}`, `{"lease":"0s"}`, `{"max":0}`,
		`{"max":1001}`, `{"max":"1"}`, `{"priority":3000000000}`, `{"prio":1}`} {
		d.expect("invalid", "priority/bad/get", body)
	}
	for _, try := range []struct{ verb, body, says string }{
		{"get", "max=5", `starts with "max=5"`},
		{"get", `{'max':5}`, `from byte 2 on, where it has "'max':5}"`},
		{"get", `{"max":5`, "ends too soon"},
		{"get", `{"max":1.5}`, `"max" must be a whole number`},
		{"get", `{"MAX":1}`, `no field "MAX", only app, app_filter,`},
		{"get", `{"wait":30}`, `"wait" must be a duration such as "30s"`},
		{"get", `{"topic":"\ud83d"}`, `\ud83d`},
		{"get", "{\"topic\":\"\xe9\"}", "UTF-8"},
		{"settle", `{"ack":"LEASE"}`, `"ack" must be a list`},
		{"settle", `{"ack":["A"],"ack":["B"]}`, `"ack" is given twice`},
		{"put", `{"messages":[{"body":"a"},]}`, `from byte 27 on, where it has "]}"`},
		{"put", "", "no body"},
		{"put", `{"messages":["a,b"]}`, `messages[0] must be an object`},
		{"put", `{"messages":[{"body":"a"},{"body":"cut \ud83d"}]}`, `\ud83d`},
		{"put", `{"messages":[{"body":"a","props":{"p":"\udfff"}}]}`, `\udfff`},
	} {
		if r := d.expect("invalid", "priority/bad/"+try.verb, try.body); !strings.Contains(r.Error.Message, try.says) {
			t.Errorf("%s with %s answered %q, which should say %s", try.verb, try.body, r.Error.Message, try.says)
		}
	}
	marked := "\ufeff" + `{"wait":"0s","app":null}`
	d.expectOn(d.raw("POST", "priority/bad/get", fmt.Sprint("Content-Length: ", len(marked)), marked), "get", "")
	d.expect("invalid", "priority/a%2Fb/put", one)
	d.expect("bad_filter", "priority/bad/get", `{"filter":"a = 1"}`)
	d.expect("not_found", "nowhere/bad/put", one)
	d.expect("wrong_mode", "broadcast/bad/get", "")
	d.expect("too_large", "priority/bad/put", `{"messages":[`+strings.Repeat("1,", 10_000)+`1]}`)
	d.expect("too_large", "priority/bad/settle", `{"ack":[`+strings.Repeat(`"",`, 10_000)+`""]}`)
	d.get("fanout/bad", `{"app":"a","app_filter":"n > 1","wait":"0s"}`, "")
	d.expect("conflict", "fanout/bad/get", `{"app":"a","app_filter":"n > 2"}`)
	d.as("").expect("unauthorized", "priority/bad/put", one)
	d.as("guess").expect("unauthorized", "priority/bad/get", "")
	putter := d.as(Must(d.Admin.Invite(d.Ctx, client.Invitation{Role: "client", Put: []string{"fanout"}}))(t))
	putter.expect("forbidden", "priority/bad/put", one)
	putter.expect("forbidden", "fanout/bad/get", `{"app":"a"}`)
	for path, code := range map[string]string{"priority/bad/put": "wrong_method", "priority/bad/events": "wrong_mode",
		"broadcast/bad/events?topik=a": "invalid", "broadcast/bad/events?filter=%3D": "bad_filter"} {
		verb, _, _ := strings.Cut(lastWord(path), "?")
		d.expectOn(d.raw("GET", path, "Accept: */*", ""), verb, code)
	}
	for verb, body := range map[string]string{"put": one, "get": `{"wait":"0s"}`, "settle": "{}"} {
		d.expectOn(d.raw("POST", "priority/bad/"+verb+"?topic=eu", fmt.Sprint("Content-Length: ", len(body)), body), verb, "invalid")
	}
	slashed := d
	slashed.url += "/"
	slashed.expect("not_found", "priority/bad/put", one)
	d.expect("not_found", "priority//bad/put", one)
	if lag := d.app("priority/bad").Lag; lag != 0 {
		t.Errorf("%d messages were stored", lag)
	}
}

func unfinishedRequestsAreRefused(t *testing.T, d door) {
	const put = "priority/unfinished/put"
	d.expectOn(d.raw("POST", put, "Content-Length: 1000000000", ""), "put", "too_large")
	// This caller writes all before it reads.
	d.expectOn(d.raw("POST", "priority/unfinished/get", "Content-Length: 20000000", strings.Repeat(" ", 20_000_000)), "get", "too_large")
	d.expectOn(d.as("guess").raw("POST", put, "Content-Length: 100", "{"), "put", "unauthorized")
	d.expectOn(d.raw("POST", put, "Transfer-Encoding: chunked", "junk\r\n"), "put", "invalid")
	endless := fmt.Sprintf("20000\r\n%s", strings.Repeat(" ", 70_000))
	d.expectOn(d.raw("POST", "priority/unfinished/get", "Transfer-Encoding: chunked", endless), "get", "too_large")
	hasty := d.limited(func(l *httpdoor.Limits) { l.ReadStall = 100 * time.Millisecond })
	d.expectOn(hasty.raw("POST", put, "Content-Length: 100", "{"), "put", "too_slow")

	// Only what has come is charged, and it is free again when its request ends.
	small := d.within(budget.New(600_000), func(l *httpdoor.Limits) { l.RequestBytes, l.ReadStall = 600_000, time.Minute })
	large := `{"messages":[]}` + strings.Repeat(" ", 320_000)
	small.raw("POST", put, "Content-Length: 90000000", "{")
	small.expect("", put, large)
	small.expect("too_large", put, large+large+large)
	var hog net.Conn
	d.Await("there is no room", func() bool {
		if hog != nil {
			hog.Close()
		}
		hog = small.raw("POST", put, "Content-Length: 90000000", large)
		first, second := small.post(put, large), small.post(put, large)
		return first.Error.Code == "limit" || second.Error.Code == "limit"
	})
	small.put("priority/unfinished", "small ones pass")
	hog.Close()
	d.Await("there is room again", func() bool { return small.post(put, large).status == http.StatusOK })
}

func tablesHaveLimits(t *testing.T, d door) {
	const q = "priority/tables"
	d = d.limited(func(l *httpdoor.Limits) { l.Pollers, l.Leases = 1, 2 })
	d.as(d.Token).put(q, "a", "b", "c")
	held := d.get(q, `{"max":3}`, "a b")
	d.expect("limit", q+"/get", "")
	d.settle("", q, verdict("ack", held...))
	d.expect("limit", q+"/get", `{"priority":1}`)
	if m := d.get(q, "", "c"); m[0].Attempt != 1 {
		t.Errorf("what there was no room for came as %+v", m)
	}

	d = d.limited(func(l *httpdoor.Limits) { l.Leases = 1 })
	revoked := d.as(d.Invite("client"))
	d.put(q+"2", "a")
	revoked.get(q+"2", `{"lease":"12h"}`, "a")
	d.Check(d.Admin.RevokeToken(d.Ctx, revoked.token))
	d.Await("a revoked token's lease has made room", func() bool { return d.post(q+"2/get", "").bodies() == "a" })

	d = d.limited(func(l *httpdoor.Limits) { l.Polls = 0 })
	d.events("broadcast/tables/events")
	d.expect("limit", q+"/get", "")
	d.put(q, "puts pass")
}

func browsersNeedTheFlag(t *testing.T, d door) {
	const shop = "https://shop.example"
	open := d.atNewProxy("open", shop)
	for _, try := range []struct {
		at                   door
		method, path, origin string
		allowed              bool
	}{
		{open, "OPTIONS", "/v1/queues/priority/q/put", shop, true},
		{open, "POST", "/v1/queues/priority/q/put", shop, true},
		{open, "OPTIONS", "/v1/queues/priority/q/put", shop + ".other.example", false},
		{d, "OPTIONS", "/v1/queues/priority/q/put", shop, false},
		{open, "GET", "/console/", shop, false},
		{open, "OPTIONS", "/console/", shop, false},
		{open, "GET", "/metrics", shop, false},
	} {
		request := Must(http.NewRequestWithContext(d.Ctx, try.method, try.at.url+try.path, nil))(t)
		request.Header.Set("Origin", try.origin)
		response := Must(http.DefaultClient.Do(request))(t)
		response.Body.Close()
		if got := response.Header.Get("Access-Control-Allow-Origin"); (got != "") != try.allowed ||
			try.method == "OPTIONS" && (response.StatusCode == http.StatusNoContent) != try.allowed {
			t.Errorf("%s %s from %s answered %d and allowed %q", try.method, try.path, try.origin, response.StatusCode, got)
		}
	}
	for origin, good := range map[string]bool{"*": true, "http://localhost:3000": true, shop + "/": false, "shop.example": false,
		"https://*.example": false, shop + ":443": false, "null": false} {
		if err := httpdoor.CheckOrigin(origin); (err == nil) != good {
			t.Errorf("the origin %q gave %v", origin, err)
		}
	}
}
