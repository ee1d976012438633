package browser

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/test/support/testcluster"
)

var screenshots = flag.String("screenshots", "", "save each page of the console, wide and narrow, light and dark, and the board in this `directory`")

const showQueue = "fanout/orders"

func order(n int) client.Message {
	region, total := []string{"eu", "us", "us", "asia"}[n%4], 5+n*37%400
	return client.Message{Topic: region + ".paid", Key: fmt.Sprint("customer-", n%97), Props: client.Props{"total": total, "region": region},
		Body: fmt.Appendf(nil, `{"order":%d,"customer":%d,"total":%d,"currency":"EUR","items":[{"sku":"A-%d","count":2}]}`, 48000+n, n%97, total, n%53)}
}

// busyShop keeps a tree with several apps behind two proxies at work until the test ends.
func (p *page) busyShop() {
	p.put(showQueue, order(0), order(1), client.Message{Topic: "eu.scan", Body: []byte("\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR\x00\x00\x01\x00\x00\x00")},
		client.Message{Topic: "eu.log", Body: []byte("\x1b[31mERROR\x1b[0m the order has no address\n\x1b[2mretrying\x1b[0m")})
	p.reject(showQueue, "billing", 3, "the card was declined")
	p.reject(showQueue, "billing", 1, traceback)
	testcluster.Must(p.Admin.AddApp(p.Ctx, showQueue, "archive", client.AppOptions{Filter: "total > 390"}))(p.T)
	for _, name := range []string{"mail", "thumbnails", "webhooks", longName, "fanout/payments", "broadcast/cache", "broadcast/prices"} {
		p.put(name, order(1), order(2))
	}
	primary, replicas := p.Primary(showQueue)
	east, west := p.AddProxy("proxy-eu", replicas[0].Addr()), p.AddProxy("proxy-us", replicas[1].Addr())
	ctx, stop := context.WithCancel(p.Ctx)
	var working sync.WaitGroup
	consume := func(addr string, clients int, options client.ConsumerOptions) {
		for i := range clients {
			c := p.DialWith(client.Config{Token: p.Token, Addrs: []string{"tls://" + addr}, Name: fmt.Sprint(options.App, "-", i), Timeout: time.Minute})
			consumer := testcluster.Must(c.Consumer(ctx, showQueue, options))(p.T)
			working.Go(func() { _ = consumer.Run(ctx, 1, func(context.Context, *client.Delivery) error { return nil }) })
		}
	}
	consume(east.Addr(), 24, client.ConsumerOptions{App: "billing", Topic: "eu.#"})
	consume(east.Addr(), 4, client.ConsumerOptions{App: "fraud", AppFilter: "total > 300"})
	consume(west.Addr(), 48, client.ConsumerOptions{App: "billing", Filter: `region != "eu"`})
	consume(west.Addr(), 12, client.ConsumerOptions{App: "search"})
	consume(replicas[1].Addr(), 2, client.ConsumerOptions{App: "audit"})
	producer := testcluster.Must(p.DialWith(client.Config{Token: p.Token, Addrs: []string{primary.Addr()}, Name: "shop"}).
		Producer(ctx, showQueue, client.ProducerOptions{}))(p.T)
	working.Go(func() {
		for n, began := 4, time.Now(); ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			for s := time.Since(began).Seconds(); float64(n) < 900*s+900*math.Sin(s/3); n++ {
				_, _ = producer.PutAsync(ctx, order(n))
			}
		}
	})
	p.T.Cleanup(func() { stop(); working.Wait() })
}

// stalledBoard has subscribers of state that keep up, one that is behind, and one that delays writers.
func (p *page) stalledBoard(queue string) {
	proxy := p.AddProxy("proxy-board")
	listen := func(name string, options client.ListenOptions) *client.Subscriber {
		return p.Listen(p.DialWith(client.Config{Token: p.Token, Addrs: []string{proxy.Addr()}, Name: name}), queue, options)
	}
	p.put(queue, order(0), order(1), order(2), order(3))
	for i := range 5 {
		p.Next(listen(fmt.Sprint("board-", i), client.ListenOptions{Topic: "eu.#"}))
	}
	p.Await("it is live", listen("pricing", client.ListenOptions{Coherent: true, From: client.Now()}).Live)
	for i := range 40 {
		p.put(queue, client.Message{Topic: "us.catalogue", Key: fmt.Sprint("page-", i), Body: bytes.Repeat([]byte("item "), 100_000)})
	}
}

// savePictures saves the whole page, dark and light. The window is made as tall as the page, so that what sticks to its foot hides nothing.
func (p *page) savePictures(name string, width int64) {
	const settled = `new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(() => done(document.documentElement.scrollHeight))))`
	p.do(chromedp.EmulateViewport(width, 800))
	p.do(chromedp.EmulateViewport(width, int64(evaluate[int](p, settled))))
	for _, theme := range []string{"dark", "light"} {
		evaluate[string](p, "document.documentElement.dataset.theme = "+quoted(theme))
		picture := testcluster.Must(chromedp.Run(p.tab, chromedp.CaptureScreenshot()))(p.T)
		p.Check(os.WriteFile(filepath.Join(*screenshots, name+"-"+theme+".png"), picture, 0o644))
	}
}

// docs/console.png is the top of tree-dark.png.
func TestScreenshots(t *testing.T) {
	if *screenshots == "" {
		t.Skip("pass -screenshots DIR to look at each page")
	}
	p := start(t, 3)
	shoot := func(name, selector, text string) {
		p.see(selector, text)
		p.savePictures(name, 1280)
		p.savePictures(name+"-narrow", 390)
		p.do(chromedp.EmulateViewport(1280, 800))
	}
	p.open(p.home)
	shoot("signed-out", "main", "Sign in")
	p.signIn()
	p.visit("#/queues")
	shoot("empty", "main", "no queues")
	p.busyShop()
	shoot("queues", "main", "webhooks")
	p.visitQueue(showQueue, "")
	time.Sleep(27 * time.Second) // The charts fill.
	shoot("tree", "main", "proxy-us")
	p.click(`.box[data-kind="consumers"]`)
	evaluate[int](p, "scrollTo(0, 0), 0")
	shoot("clients", ".members", "billing-0")
	p.visitQueue(showQueue, "why")
	shoot("why", "main", "No consumer")
	p.visitQueue(showQueue, "messages")
	p.click(".message summary")
	shoot("messages", ".message", "eu.paid")
	p.visitQueue(showQueue, "dead")
	p.see(".message", "declined")
	p.click(`.message[data-key="2"] summary`)
	p.click(`.message[data-key="3"] summary`)
	p.tick(1)
	shoot("dead", ".message", "declined")
	p.click("#purge")
	shoot("confirmation", "dialog", "Purge")
	p.click("dialog button")
	p.put("mail", client.Message{Body: []byte("Your trial ends tomorrow"), Delay: 2 * time.Hour}, client.Message{Body: []byte("How was your order?"), Delay: 72 * time.Hour})
	p.visitQueue("mail", "scheduled")
	p.tick(2)
	shoot("scheduled", ".message", "trial")
	p.stalledBoard("state/prices")
	p.visitQueue("state/prices", "")
	shoot("state", "main", "Delaying writers")
	p.visitQueue("state/prices", "why")
	shoot("state-why", "main", "Delays writers")
	p.visitQueue("state/prices", "messages")
	shoot("state-messages", ".message", "customer-1")
	p.visitQueue("state/prices", "entries")
	shoot("state-entries", ".message", "customer-0")
	p.visit("#/")
	shoot("cluster", "main", "fanout")
	for _, lost := range []*testcluster.Proxy{p.AddProxy("proxy-asia"), p.AddProxy("proxy-africa")} {
		p.see("main", lost.Name())
		lost.Close()
	}
	p.click(".group summary")
	shoot("proxies-gone", "main", "Proxy gone")
	p.Nodes[2].Shutdown()
	shoot("degraded", "main", "Node down")
	p.Nodes[1].Close()
	p.visitQueue(showQueue, "why")
	shoot("no-majority", "main", "No majority")
	p.Nodes[0].Close()
	shoot("disconnected", "#trouble", "Disconnected")
	for _, node := range p.Nodes {
		node.Start()
	}
}
