package browser

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/test/support/testcluster"
)

func signsInOnce(t *testing.T, p *page) {
	p.click("#sign-out")
	p.put("secret", client.Message{Body: []byte("private")})
	p.open(p.home + "#/queue?name=secret&tab=messages")
	p.see("main", "Sign in", "ramify console")
	if status := evaluate[int](p, `fetch("api/messages?queue=secret").then((r) => r.status)`); status != http.StatusUnauthorized {
		t.Errorf("without a session a read gives %d", status)
	}

	address := p.ticket()
	p.open(address)
	p.see("main", "The cluster is healthy", p.Nodes[0].Name())
	for _, entry := range testcluster.Must(chromedp.Run(p.tab, chromedp.NavigationEntries()))(t).Entries {
		if strings.Contains(entry.URL, "code=") {
			t.Errorf("the tab's history has %s", entry.URL)
		}
	}
	if kept := evaluate[string](p, "document.cookie + JSON.stringify(localStorage)"); strings.Contains(kept, p.Token) {
		t.Error("the browser has the token")
	}
	p.do(chromedp.Reload())
	p.see("main", "The cluster is healthy")

	p.click("#sign-out")
	p.see("main", "You have signed out")
	p.open(address)
	p.see("main", "has been used")
}

func keepsOtherOriginsOut(t *testing.T, p *page) {
	p.put("guarded", client.Message{Body: []byte("private")})
	session := evaluate[string](p, `localStorage.getItem("ramify.session")`)
	neighbour := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if len(r.Cookies()) > 0 {
			t.Errorf("another port was sent %v", r.Cookies())
		}
		fmt.Fprint(w, "<!doctype html><title>Neighbour</title>")
	}))
	defer neighbour.Close()

	// These pages are even given the session's secret, which they have no way to get.
	attempt := func(method, address, mode string) string {
		return evaluate[string](p, fmt.Sprintf(`fetch(%q, {method: %q, mode: %q, credentials: "include", headers: {Authorization: "Bearer %s", "Ramify-Page-Origin": location.origin}})
			.then((r) => r.text(), () => "")`, address, method, mode, session))
	}
	if !strings.Contains(attempt("GET", "api/messages?queue=guarded", "cors"), "private") {
		t.Fatal("the console's own page cannot read")
	}
	for origin, api := range map[string]string{neighbour.URL: p.home + "api/", strings.Replace(p.home, "127.0.0.1", reboundHost, 1): "api/"} {
		p.open(origin)
		for _, mode := range []string{"cors", "no-cors"} {
			if read := attempt("GET", api+"messages?queue=guarded", mode); strings.Contains(read, "private") {
				t.Errorf("%s read %s", origin, read)
			}
			attempt("POST", api+"purge?queue=guarded", mode)
		}
		if lag := p.Info("guarded").Apps[0].Lag; lag != 1 {
			t.Fatalf("%s purged the queue", origin)
		}
	}
}

func showsMarkupAsText(t *testing.T, p *page) {
	markup := func(of string) string { return "<img src=x class=injected><b class=injected>" + of + "</b>" }
	p.put("jobs", client.Message{Body: []byte(markup("body")), Topic: markup("topic"), Key: markup("key"), ID: markup("id"),
		Props: client.Props{markup("name"): markup("value")}})
	p.reject("jobs", "", 1, markup("reason"))
	p.put("jobs", client.Message{Body: []byte("unmatched")})
	testcluster.Must(p.Dial().Consumer(p.Ctx, "jobs", client.ConsumerOptions{Filter: "x == '" + markup("filter") + "'"}))(t)
	testcluster.Must(p.Admin.AddApp(p.Ctx, "fanout/marked", "audit", client.AppOptions{Filter: "x == '" + markup("app filter") + "'"}))(t)

	shows := func(selector string, of ...string) {
		t.Helper()
		for _, name := range of {
			p.see(selector, markup(name))
		}
		if p.count(".injected") > 0 {
			t.Fatalf("one of %v became an element", of)
		}
	}
	p.visitQueue("jobs", "dead")
	shows(".message", "body", "topic", "key", "id", "name", "value", "reason")
	p.visitQueue("jobs", "")
	p.click(`.box[data-kind="consumers"]`)
	shows(".box", "filter")
	shows(".members", "filter")
	p.visitQueue("fanout/marked", "")
	shows("table", "app filter")
	// The broker refuses such a name, but a link can carry one.
	p.visitQueue(markup("queue"), "")
	shows(".empty", "queue")
	p.visit("#/queues?search=" + markup("search"))
	shows(".empty", "search")
}
