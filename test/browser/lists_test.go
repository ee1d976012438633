package browser

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/test/support/testcluster"
)

const (
	nextPage     = `.pager [data-key="Next"]`
	previousPage = `.pager [data-key="Previous"]`
	chosenCount  = ".choices [aria-current] small"
)

func numbered(first, end int) (messages []client.Message) {
	for n := first; n < end; n++ {
		messages = append(messages, testcluster.Numbered(n))
	}
	return messages
}

// seeOffsets waits until the list has exactly these messages.
func (p *page) seeOffsets(offsets ...int) {
	p.T.Helper()
	var texts []string
	for _, offset := range offsets {
		texts = append(texts, strconv.Itoa(offset))
	}
	p.seeInOrder(".offset", texts...)
}

// note keeps each different value that a script has had at any change of the page, and returns a function that lists them.
func (p *page) note(script string) (noted func() string) {
	evaluate[int](p, fmt.Sprintf(`window.noted = new Set();
		new MutationObserver(() => noted.add(%s)).observe(document.body, {subtree: true, childList: true, characterData: true}), 0`, script))
	return func() string { return evaluate[string](p, `[...noted].filter(Boolean).join("\n")`) }
}

func followsItsCount(t *testing.T, p *page) {
	const queue = "dying"
	p.put(queue, numbered(0, 10)...)
	p.reject(queue, "", 2, "first")
	p.visitQueue(queue, "dead")
	p.seeOffsets(0, 1)
	contradictions := p.note(fmt.Sprintf(`((said, listed) => said && said != listed && !document.querySelector(".caveat, .loading") && said + " above " + listed)(
		document.querySelector(%q)?.textContent, document.querySelectorAll(".message:not([data-gone])").length)`, chosenCount))
	p.click(`.message[data-key="1"] summary`)
	p.reject(queue, "", 3, "second")
	p.seeOffsets(0, 1, 2, 3, 4)
	p.seeInOrder(chosenCount, "5")

	// A message that is being read stays, and says that it has left.
	p.Check(p.Admin.Redrive(p.Ctx, queue, ""))
	p.seeOffsets(1)
	p.see(".message[open]", "has left the list")

	p.Check(p.Admin.RemoveQueue(p.Ctx, queue))
	p.put(queue, numbered(100, 103)...)
	p.reject(queue, "", 1, "anew")
	p.seeInOrder(".message .start", "100")
	p.seeInOrder(chosenCount, "1")
	if found := contradictions(); found != "" {
		t.Errorf("the page has said %s", found)
	}

	// With no app chosen, the list is that of whichever app has dead letters.
	p.put("fanout/dying", numbered(0, 1)...)
	testcluster.Must(p.Admin.AddApp(p.Ctx, "fanout/dying", "audit", client.AppOptions{}))(t)
	p.visitQueue("fanout/dying", "dead")
	p.see("main", "No dead letters for app audit")
	p.reject("fanout/dying", "billing", 1, "declined")
	p.see(".message", "declined")
}

func readsTimesInItsZone(t *testing.T, p *page) {
	const queue = "timed"
	// No server is likely to be in this zone.
	zone := time.FixedZone("", 5*3600+45*60)
	testcluster.Must(chromedp.Call(p.tab, emulation.SetTimezoneOverride, emulation.SetTimezoneOverrideParams{TimezoneID: "Asia/Kathmandu"}))(t)
	storedAt := func(offset uint64) (stored time.Time) {
		for m, err := range p.Dial().Peek(p.Ctx, queue, client.PeekOptions{From: client.AtOffset(offset), Limit: 1}) {
			stored = testcluster.Must(m, err)(t).Time.In(zone)
		}
		return stored
	}
	p.put(queue, numbered(0, 1)...)
	first, last := storedAt(0), 0
	p.Await("a message is stored in a later second", func() bool {
		time.Sleep(time.Until(first.Truncate(time.Second).Add(time.Second)))
		last++
		p.put(queue, numbered(last, last+1)...)
		return storedAt(uint64(last)).Unix() > first.Unix()
	})
	stored := storedAt(uint64(last))
	p.visitQueue(queue, "messages")
	p.see(".field.from", "UTC+05:45")
	p.see(".message time", stored.Format(time.TimeOnly))
	shown := p.text(fmt.Sprintf(`.message[data-key="%d"] time`, last))
	inFull := p.text(fmt.Sprintf(`.message[data-key="%d"] .facts > :first-child dd`, last))
	for _, typed := range []string{shown, inFull, stored.Format(time.DateTime), stored.UTC().Format(time.RFC3339)} {
		p.enter("from", typed)
		p.seeOffsets(last)
		p.enter("from", "")
		p.seeSoMany(last+1, ".message")
	}
	p.enter("from", "2026-02-31 10:00")
	p.see("main", "is not a position")
}

func countsEachMessageOnce(t *testing.T, p *page) {
	const queue = "fanout/counted"
	p.put(queue, numbered(0, 100)...)
	for _, app := range []string{"a", "b", "c"} {
		testcluster.Must(p.Admin.AddApp(p.Ctx, queue, app, client.AppOptions{}))(t)
	}
	p.reject(queue, "a", 2, "no")
	p.reject(queue, "b", 3, "no")
	p.visitQueue(queue, "messages")
	p.seeInOrder(`.tabs [data-key="dead"] .badge`, "3")
	p.click("#purge")
	p.see("dialog", "every app", "(100 at present)")
	p.click("dialog .danger")
	p.see("#notice", "purged")
	p.seeOffsets(0, 1, 2)
	p.seeInOrder(chosenCount, "3")
	p.see(".stats", "3 kept")
}

func recoversItsList(t *testing.T, p *page) {
	const queue = "paged"
	p.put(queue, numbered(0, 80)...)
	var failing atomic.Bool
	failing.Store(true)
	backend := reverseProxy(t, p.Nodes[0].HTTP(), false)
	p.signInThrough(serve(t, false, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if failing.Load() && strings.HasSuffix(r.URL.Path, "/api/messages") {
			http.Error(w, "bad gateway", http.StatusBadGateway)
			return
		}
		backend.ServeHTTP(w, r)
	})), p.ticket())
	p.visitQueue(queue, "messages")
	p.see("main", "This cannot be shown", "Trying again")
	failing.Store(false)
	p.seeOffsets(testcluster.Numbers(0, 25)...)

	p.click(nextPage)
	p.seeOffsets(testcluster.Numbers(25, 50)...)
	p.click(nextPage)
	p.seeOffsets(testcluster.Numbers(50, 75)...)
	// The page's first message goes, while earlier ones stay.
	consumer := p.Consumer(p.Dial(), queue, client.ConsumerOptions{Filter: "n == 50"})
	p.Drain(consumer, 1)
	p.seeOffsets(testcluster.Numbers(51, 76)...)

	failures := p.note(`document.querySelector('.empty[data-key="warning"], #notice [data-tone="warning"], #trouble p')?.textContent`)
	p.click("#purge")
	p.click("dialog .danger")
	p.see("#notice", "purged")
	p.seeSoMany(1, previousPage+"[aria-disabled]")
	p.see("main", "No messages")
	if found := failures(); found != "" {
		t.Errorf("after the purge the page has said: %s", found)
	}
}

func goesBack(t *testing.T, p *page) {
	const queue = "browsed"
	p.put(queue, numbered(0, 4)...)
	p.visitQueue(queue, "messages")
	p.enter("filter", "n > 0")
	p.seeOffsets(1, 2, 3)
	p.enter("filter", "n > 2")
	p.seeOffsets(3)
	p.back()
	p.seeOffsets(1, 2, 3)
	if filter := p.valueOf("[name=filter]"); filter != "n > 0" {
		t.Errorf("the field says %q", filter)
	}

	p.click("[name=topic]")
	p.press("never.sent")
	p.click("#purge")
	p.seeSoMany(1, "dialog")
	p.back()
	p.seeSoMany(0, "dialog")
	p.seeOffsets(0, 1, 2, 3)
	if typed := p.valueOf("[name=filter]") + p.valueOf("[name=topic]"); typed != "" {
		t.Errorf("the fields say %q", typed)
	}
}

func browsesEntries(t *testing.T, p *page) {
	const queue, keys = "state/stock", `.message .badge[data-tone="state"]`
	var messages []client.Message
	var sorted []string
	for i := range 30 {
		messages = append(messages, client.Message{Topic: "eu.shop", Key: fmt.Sprintf("item-%02d", 29-i), Body: []byte("old")})
		sorted = append(sorted, fmt.Sprintf("item-%02d", i))
	}
	p.put(queue, messages...)
	p.put(queue, client.Message{Topic: "asia.shop", Key: "tea"}, client.Message{Topic: "eu.shop", Key: "item-01", Body: []byte("new")},
		client.Message{Topic: "eu.shop", Key: "item-00", Delete: true})
	p.visitQueue(queue, "")
	p.click(`.tabs [data-key="entries"]`)
	p.seeInOrder(keys, append([]string{"tea"}, sorted[1:25]...)...)
	p.see(".pager", "1–25 of 30")
	p.click(nextPage)
	p.seeInOrder(keys, sorted[25:]...)

	p.enter("topic", "asia.#")
	p.seeInOrder(keys, "tea")
	p.enter("topic", "")
	p.enter("key", "item-01")
	p.seeInOrder(".message .start", "new")
	p.put(queue, client.Message{Topic: "eu.shop", Key: "item-01", Body: []byte("newer")})
	p.seeInOrder(".message .start", "newer")
}
