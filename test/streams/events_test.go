package streams

import (
	"bufio"
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/server"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// browser reads server-sent events as the standard says: it takes an ID only with the blank line that ends its event,
// forgets it at a new stream's first block that has none, and asks for the same path again whenever a stream ends.
type browser struct {
	*Cluster
	path, lastID string
	// numbers belongs to the reader until it has returned. heard counts them.
	numbers []int
	heard   atomic.Int64
}

// read goes from server to server, as behind a load balancer, until it has so many messages.
func (b *browser) read(servers []string, count int) {
	for try := 0; len(b.numbers) < count && b.Ctx.Err() == nil && !b.T.Failed(); try++ {
		request, _ := http.NewRequestWithContext(b.Ctx, http.MethodGet, servers[try%len(servers)]+b.path, nil)
		request.Header.Set("Authorization", "Bearer "+b.Token)
		request.Header.Set("Accept", "text/event-stream")
		request.Header.Set("Last-Event-ID", b.lastID)
		if response, err := http.DefaultClient.Do(request); err == nil {
			b.readStream(response, count)
			response.Body.Close()
		}
	}
}

func (b *browser) readStream(response *http.Response, count int) {
	if response.StatusCode != http.StatusOK {
		b.T.Errorf("the reader gave up at %s", response.Status)
	}
	var id, name, data string
	for in := bufio.NewReader(response.Body); len(b.numbers) < count; {
		line, err := in.ReadString('\n')
		if err != nil {
			return
		}
		switch field, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": "); field {
		case "id":
			id = value
		case "event":
			name = value
		case "data":
			data = value
		case "":
			b.lastID = id
			b.dispatch(name, data)
			name, data = "", ""
		}
	}
}

func (b *browser) dispatch(name, data string) {
	var m struct{ Body string }
	switch {
	case data == "" || name == "live":
	case name != "" || json.Unmarshal([]byte(data), &m) != nil:
		b.T.Errorf("the reader got the %s %s", name, data)
	default:
		b.numbers = append(b.numbers, Number(client.Message{Body: []byte(m.Body)}))
		b.heard.Add(1)
	}
}

func TestABrowserReconnectsToAnotherProxyWithNoGapOrRepeat(t *testing.T) {
	t.Parallel()
	c := Start(t, 3)
	var proxies []*server.Proxy
	var urls []string
	for _, name := range []string{"first", "second", "third"} {
		settings := server.Settings{Name: name, Listen: "127.0.0.1:0", HTTP: "127.0.0.1:0"}
		proxy := Must(server.StartProxy(c.Ctx, server.ProxyConfig{Config: server.Config{Settings: settings, Join: c.Invite("proxy")}}))(t)
		t.Cleanup(proxy.Close)
		proxies, urls = append(proxies, proxy), append(urls, proxy.HTTP())
	}
	const path, total = "/v1/queues/" + news + "/events?from=oldest", 2000
	all := &browser{Cluster: c, path: path}
	evens := &browser{Cluster: c, path: path + "&topic=even"}
	var reading sync.WaitGroup
	reading.Go(func() { all.read(urls, total) })
	reading.Go(func() { evens.read(urls, total/2) })

	p := c.Producer(c.Dial(), news)
	c.Put(p, 0, 1)
	primary, _ := c.Primary(news)
	next := 1
	for _, stop := range []func(){proxies[0].Close, primary.Close, proxies[1].Shutdown} {
		c.Await("the readers are up to date", func() bool {
			return t.Failed() || all.heard.Load() == int64(next) && evens.heard.Load() == int64(next+1)/2
		})
		// The server stops while some of these are on their way, and the rest come while its readers are away.
		for n := next; n < next+300; n++ {
			Must(p.PutAsync(c.Ctx, Numbered(n)))(t)
		}
		stop()
		c.Put(p, next+300, next+600)
		next += 600
	}
	c.Put(p, next, total)
	reading.Wait()
	c.Same("all", all.numbers, Numbers(0, total))
	c.Same("the even ones", evens.numbers, multiplesOf(2, 0, total))
}
