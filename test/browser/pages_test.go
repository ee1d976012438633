package browser

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestTheTreeAndTheClusterFollowProxiesThatStop(t *testing.T) {
	p := start(t, 3)
	east, west := p.AddProxy("east"), p.AddProxy("west")
	subscribe := func(topic string, addrs ...string) {
		c := p.DialWith(client.Config{Token: p.Token, Addrs: addrs})
		testcluster.Must(c.Listen(p.Ctx, "broadcast/prices", client.ListenOptions{Topic: topic}))(t)
	}
	subscribe("eu.#", "tls://"+east.Addr())
	for i := range 200 {
		subscribe(fmt.Sprint("us.", i), "tls://"+west.Addr())
	}
	p.signIn()
	p.visitQueue("broadcast/prices", "")
	p.see(`.box[data-kind="proxy"]`, "east", "west")
	p.see(`.box[data-kind="consumers"]`, "1 subscriber", "eu.#", "200 subscribers", "200 different filters")
	if boxes := p.count(".box"); boxes > 7 {
		t.Errorf("201 clients behind 2 proxies take %d boxes", boxes)
	}
	p.await("a link shows a rate", func() bool {
		p.put("broadcast/prices", client.Message{Topic: "eu.gold"})
		return p.count(`.link[data-kind="consumers"] .flow`) == 1
	})

	east.Shutdown()
	p.await("the proxy has left the tree", func() bool { return !strings.Contains(p.text(".box"), "east") })
	if tree := p.text(".box"); !strings.Contains(tree, "west") || strings.Contains(tree, "eu.#") {
		t.Errorf("the tree is now %q", tree)
	}
	east.Start()
	p.see(".box", "east", "eu.#")

	p.visit("#/")
	p.seeInOrder(`.card[data-key="Proxies"] :is(strong, .badge)`, "east", "up", "west", "up")
	west.Close()
	p.see(`.card[data-key="Proxies"] tr:first-child`, "west", "gone since")
	p.see(`.card[data-key="Warnings"]`, "Proxy gone", "west")
	p.see(".health", "warning")
	p.Nodes[2].Close()
	p.see("main", "Node down", "2 of 3")
}

func TestThePagesOfOneCluster(t *testing.T) {
	p := start(t, 1)
	p.run(t, "an address signs in once, and leaves no secret behind", signsInOnce)
	p.run(t, "another origin can neither read nor change", keepsOtherOriginsOut)
	p.run(t, "markup is shown as text", showsMarkupAsText)
	p.run(t, "the console works with TLS and behind reverse proxies", worksBehindProxies)
	p.run(t, "a state queue shows its caches and who delays writers", showsCachesAndDelays)
	p.run(t, "a state queue's entries can be browsed", browsesEntries)
	p.run(t, "dead letters are redriven and purged only after a confirmation", asksBeforeAChange)
	p.run(t, "a change takes just the ticked messages", changesWhatIsTicked)
	p.run(t, "scheduled messages are listed, and can be made due", showsWhatIsScheduled)
	p.run(t, "a list never contradicts its count", followsItsCount)
	p.run(t, "a time means the zone of the list", readsTimesInItsZone)
	p.run(t, "a purge counts each message once", countsEachMessageOnce)
	p.run(t, "a list recovers from a failure and from a purge", recoversItsList)
	p.run(t, "Back closes a dialog and restores the fields", goesBack)
	p.run(t, "a domain's link leads to its own queues", linksADomain)
	p.run(t, "tracebacks and colour codes stay text", keepsText)
	p.run(t, "a phone can read it", fitsAPhone)
	p.run(t, "paging by keyboard keeps the focus", pagesByKeyboard)
}

func showsCachesAndDelays(t *testing.T, p *page) {
	const queue = "state/prices"
	c := p.DialWith(client.Config{Token: p.Token, Addrs: []string{p.AddProxy("east").Addr()}, Name: "stalled"})
	p.Await("it is live", p.Listen(c, queue, client.ListenOptions{Coherent: true}).Live)
	p.put(queue, client.Message{Key: "tea", Body: []byte("3.50")})
	p.visitQueue(queue, "")
	p.see(`.card[data-key="Servers"]`, "east", "Hit rate")
	p.see(`.card[data-key="Delaying writers"]`, "stalled", "is slow to apply")
	if tabs := p.text(".tabs"); strings.Contains(tabs, "Dead") {
		t.Errorf("the tabs are %q", tabs)
	}
	p.visitQueue(queue, "messages")
	p.see(".message summary", "tea", "3.50")
}

func asksBeforeAChange(t *testing.T, p *page) {
	const queue = "fanout/orders"
	p.put(queue, client.Message{Body: []byte("order 7")}, client.Message{Body: []byte{0, 0xff, 'A'}})
	p.reject(queue, "audit", 2, "no ledger")
	p.reject(queue, "billing", 2, "card declined")
	state := func() string {
		apps := p.Info(queue).Apps
		return fmt.Sprintf("audit %d+%d, billing %d+%d", apps[0].Lag, apps[0].Dead, apps[1].Lag, apps[1].Dead)
	}
	p.visitQueue(queue, "dead")
	p.click(`.choices [data-key="billing"]`)
	p.see(".message", "card declined", "order 7", "00 ff 41")

	p.click("#purge")
	p.see("dialog", "app billing", "cannot be undone")
	p.press(kb.Enter)
	p.await("Enter has cancelled", func() bool { return p.count("dialog") == 0 })
	p.click("#redrive")
	p.see("dialog", "Redrive the dead letters?")
	if got := state(); got != "audit 0+2, billing 0+2" {
		t.Fatalf("before any confirmation: %s", got)
	}
	p.press(kb.Tab + kb.Enter)
	p.see("main", "No dead letters")
	if got := state(); got != "audit 0+2, billing 2+0" {
		t.Fatalf("after the redrive: %s", got)
	}

	p.click(`.choices [data-key="audit"]`)
	p.see(".message", "no ledger")
	p.click("#purge")
	p.click("dialog .danger")
	p.see("#notice", "purged")
	if got := state(); got != "audit 0+0, billing 2+0" {
		t.Fatalf("after the purge: %s", got)
	}
	p.click(`.tabs [data-key="why"]`)
	p.see("main", "No consumer: 2 messages", "ramify get")
}
