package browser

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestTheTreeFollowsAProxyThatStops(t *testing.T) {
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
	p.Nodes[2].Close()
	p.see("main", "Node down", "2 of 3")
}

func TestAStateQueueShowsItsCachesAndWhoDelaysWriters(t *testing.T) {
	const queue = "state/prices"
	p := start(t, 1)
	c := p.DialWith(client.Config{Token: p.Token, Addrs: []string{p.AddProxy("east").Addr()}, Name: "stalled"})
	p.Await("it is live", p.Listen(c, queue, client.ListenOptions{Coherent: true}).Live)
	p.put(queue, client.Message{Key: "tea", Body: []byte("3.50")})
	p.signIn()
	p.visitQueue(queue, "")
	p.see(`.card[data-key="Servers"]`, "east", "Hit rate")
	p.see(`.card[data-key="Delaying writers"]`, "stalled", "is slow to apply")
	if tabs := p.text(".tabs"); strings.Contains(tabs, "Dead") {
		t.Errorf("the tabs are %q", tabs)
	}
	p.visitQueue(queue, "messages")
	p.see(".message summary", "tea", "3.50")
}

func TestDeadLettersAreRedrivenAndPurgedOnlyAfterAConfirmation(t *testing.T) {
	const queue = "fanout/orders"
	p := start(t, 1)
	p.put(queue, client.Message{Body: []byte("order 7")}, client.Message{Body: []byte{0, 0xff, 'A'}})
	p.reject(queue, "audit", 2, "no ledger")
	p.reject(queue, "billing", 2, "card declined")
	state := func() string {
		apps := p.Info(queue).Apps
		return fmt.Sprintf("audit %d+%d, billing %d+%d", apps[0].Lag, apps[0].Dead, apps[1].Lag, apps[1].Dead)
	}
	p.signIn()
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

func TestQueuesAreFoundByKeyboardAndALostServerIsAnnounced(t *testing.T) {
	p := start(t, 1)
	p.signIn()
	p.pressSlash()
	p.see("main", "There are no queues yet")
	c := p.Dial()
	for i := range 60 {
		testcluster.Must(c.Producer(p.Ctx, fmt.Sprintf("mail-%02d", i), client.ProducerOptions{}))(t)
	}
	p.see(".pager", "1–50 of 60")
	p.click(".pager a:nth-of-type(3)")
	p.see("main", "51–60 of 60", "mail-59")
	p.pressSlash()
	p.press("MAIL 42")
	p.see(".pager", "1 queue")
	p.press(kb.Tab + kb.Enter)
	p.see("main", "priority/mail-42", "Dead letters")

	p.Nodes[0].Close()
	p.see("#trouble", "Disconnected")
	p.see("h1", "mail-42")
}
