package browser

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/server"
	"github.com/ramify-mq/ramify/test/support/testcluster"
)

const manyQueues = 300

func mail(i int) string { return fmt.Sprintf("priority/mail-%03d", i) }

// Each step builds on those before it.
func TestAClusterOfManyQueuesThatRestarts(t *testing.T) {
	var ahead atomic.Int64
	p := start(t, 1, func(config *server.NodeConfig) {
		config.WallClock = func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
	})
	p.run(t, "queues are found by keyboard", findsQueues)
	p.run(t, "queues are sorted over all pages", sortsQueues)
	p.run(t, "the page carries on through a restart", func(t *testing.T, p *page) {
		carriesOn(t, p, func() { ahead.Store(int64(10 * time.Minute)) })
	})
	p.run(t, "all abandoned queues are counted", countsWarnings)
}

func findsQueues(t *testing.T, p *page) {
	p.pressSlash()
	p.see("main", "There are no queues yet")
	c := p.Dial()
	fill := func(i int) {
		producer, err := c.Producer(p.Ctx, mail(i), client.ProducerOptions{})
		if err == nil {
			_, err = producer.Put(p.Ctx, client.Message{})
			producer.Close()
		}
		if err != nil {
			t.Error(err)
		}
	}
	// This one has the oldest message.
	fill(manyQueues - 1)
	var filling sync.WaitGroup
	for i := range manyQueues - 1 {
		filling.Go(func() { fill(i) })
	}
	filling.Wait()
	p.see(".pager", "1–50 of 300")
	p.do(chromedp.Focus(chromedp.CSS(nextPage)))
	for first := 51; first < manyQueues; first += 50 {
		p.press(kb.Enter)
		p.see(".pager", fmt.Sprintf("%d–%d of 300", first, first+49))
	}
	if focus := p.text(":focus"); focus != "Next" {
		t.Errorf("on the last page the focus is on %.40q", focus)
	}
	p.pressSlash()
	p.press("MAIL 042")
	p.see(".pager", "1 queue")
	p.do(chromedp.Focus(chromedp.CSS("a.row")))
	p.press(kb.Enter)
	p.see("h1", mail(42))
}

func sortsQueues(_ *testing.T, p *page) {
	p.put(mail(270), numbered(0, 500)...)
	p.put(mail(280), client.Message{Body: make([]byte, 1<<20)})
	p.put(mail(290), numbered(0, 5)...)
	p.reject(mail(290), "", 4, "no")
	p.visit("#/queues")
	sortBy := func(order string) { p.click(fmt.Sprintf(`.sort[href$="sort=%s"]`, order)) }
	const top = "tbody tr:first-child "
	for _, want := range []struct {
		order string
		queue int
	}{{"backlog", 270}, {"size", 280}, {"dead", 290}, {"age", manyQueues - 1}} {
		sortBy(want.order)
		p.seeInOrder(top+"a.row", mail(want.queue))
	}
	sortBy("backlog")
	p.seeInOrder(top+`[data-label="Backlog"]`, "501")
	p.click(nextPage)
	p.see(".pager", "51–100 of 300")
	p.seeInOrder(`[aria-sort="descending"]`, "Backlog")

	sortBy("rate")
	p.await("the busiest queue is first", func() bool {
		p.put(mail(260), numbered(0, 200)...)
		return p.text(top+"a.row") == mail(260)
	})
}

func carriesOn(t *testing.T, p *page, whileDown func()) {
	sessionOf := func(token string) string {
		p.open(testcluster.Must(p.DialWith(client.Config{Token: token}).Admin().ConsoleTicket(p.Ctx))(t).URL)
		p.see("h1", "The cluster is")
		// Taken out of the browser, the session is not ended by the next sign-in.
		return evaluate[string](p, `((secret) => (localStorage.clear(), secret))(localStorage.getItem("ramify.session"))`)
	}
	statusWith := func(secret string) int {
		return evaluate[int](p, fmt.Sprintf(`fetch("api/status", {headers: {Authorization: "Bearer %s"}}).then((r) => r.status)`, secret))
	}
	token := p.Invite("admin")
	revoked := sessionOf(token)
	p.Check(p.Admin.RevokeToken(p.Ctx, token))
	p.signIn()
	signedOut := evaluate[string](p, `localStorage.getItem("ramify.session")`)
	p.click("#sign-out")
	p.await("the server has ended the session", func() bool { return statusWith(signedOut) == http.StatusUnauthorized })

	p.signIn()
	p.visitQueue(mail(290), "dead")
	p.click(`.message[data-key="1"] summary`)
	p.Nodes[0].Shutdown()
	p.see("#trouble", "Disconnected")
	whileDown()
	p.Nodes[0].Start()
	p.seeSoMany(0, "#trouble p")
	p.reject(mail(290), "", 1, "after the restart")
	p.see(".message", "after the restart")
	p.seeSoMany(1, `.message[data-key="1"][open]`)
	for what, secret := range map[string]string{"revoked": revoked, "signed out": signedOut} {
		if status := statusWith(secret); status != http.StatusUnauthorized {
			t.Errorf("a session that was %s gives %d", what, status)
		}
	}
}

func countsWarnings(t *testing.T, p *page) {
	const group = `.group[data-key="abandoned_app"]`
	p.seeInOrder(group+" .badge", "300")
	total := 0
	for _, warning := range testcluster.Must(p.Admin.Status(p.Ctx))(t).Warnings {
		total += warning.Count
	}
	p.see(".health", fmt.Sprint(total, " warnings"))
	if !evaluate[bool](p, `document.querySelector('.card[data-key="Nodes"]').getBoundingClientRect().bottom < innerHeight`) {
		t.Error("the nodes are out of sight")
	}
	p.click(group + " summary")
	p.see(group+" a", "List the queues by age")
	link := p.text(group + " .member:first-of-type a")
	p.click(group + " a")
	p.seeInOrder("h1", strings.TrimPrefix(link, "Open "))
	p.see("main", "No consumer")
}
