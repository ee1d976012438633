package browser

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/test/support/testcluster"
)

const traceback = "Traceback (most recent call last):\n  File \"shop.py\", line 7, in charge\n    raise Declined(card)\nshop.Declined: the card has expired"

var longName = strings.Repeat("tenant0123", 12) + "invoice"

func keepsText(t *testing.T, p *page) {
	const queue = "traced"
	p.put(queue, client.Message{Body: []byte("\x1b[31mERROR\x1b[0m disk\nfull \u202egnp.exe")})
	p.reject(queue, "", 1, traceback)
	p.visitQueue(queue, "dead")
	p.see(".message summary", "ERROR disk", "the card has expired")
	p.click(".message summary")
	p.seeInOrder("pre.body", `\x1b[31mERROR\x1b[0m disk`+"\n"+`full \u202egnp.exe`)
	// Unlike textContent, innerText has only the line breaks that can be seen.
	if shown := evaluate[string](p, `document.querySelector(".reason").innerText`); shown != traceback {
		t.Errorf("the reason is shown as %q", shown)
	}
}

// readable fails the test if the page scrolls sideways, or an element is out of sight or narrower than so many pixels.
func (p *page) readable(selector string, pixels int) {
	p.T.Helper()
	p.await(selector+" is there", func() bool { return p.count(selector) > 0 })
	trouble := evaluate[string](p, fmt.Sprintf(`document.documentElement.scrollWidth > innerWidth ? "the page scrolls sideways" :
		[...document.querySelectorAll(%s)].map((e) => e.getBoundingClientRect())
			.filter((box) => box.left < 0 || box.right > innerWidth || box.width < %d).map((box) => JSON.stringify(box)).join()`, quoted(selector), pixels))
	if trouble != "" {
		p.T.Errorf("%s cannot be read: %s", selector, trouble)
	}
}

func fitsAPhone(t *testing.T, p *page) {
	queue := "fanout/" + longName
	p.put(queue, client.Message{Topic: longName, Body: []byte(strings.Repeat("body", 200))}, client.Message{})
	p.reject(queue, longName, 1, traceback)
	p.do(chromedp.EmulateViewport(390, 800))
	p.readable(`td[data-label="State"]`, 20)
	p.visit("#/queues?search=" + longName)
	p.readable(`td[data-label="Backlog"]`, 8)
	p.readable(".sort", 20)
	p.visitQueue(queue, "")
	p.readable("h1", 250)
	p.Consumer(p.Dial(), queue, client.ConsumerOptions{App: longName, Filter: "never == true"})
	p.readable(`.box[data-kind="consumers"]`, 200)
	p.readable(`td[data-label="Lag"]`, 8)
	p.visitQueue(queue, "why")
	p.readable(".finding p", 250)
	p.readable(".card h2", 100)
	p.visitQueue(queue, "dead")
	p.readable(".start, .gist", 250)
	p.click(".message summary")
	p.readable(".message pre", 250)
	p.readable(".tabs a, .choices a, .pager .button", 20)
	p.click("#purge")
	p.readable("dialog, dialog button", 50)
}

func pagesByKeyboard(t *testing.T, p *page) {
	const queue = "keyed"
	p.put(queue, numbered(0, 60)...)
	p.visitQueue(queue, "messages")
	p.seeSoMany(25, ".message")
	p.do(chromedp.Focus(chromedp.CSS(nextPage)))
	p.press(kb.Enter)
	p.seeOffsets(testcluster.Numbers(25, 50)...)
	p.press(kb.Enter)
	p.seeOffsets(testcluster.Numbers(50, 60)...)
	if focus := p.text(":focus"); focus != "Next" {
		t.Errorf("on the last page the focus is on %.40q", focus)
	}
	p.do(chromedp.Reload())
	p.seeSoMany(10, ".message")
	p.do(chromedp.Focus(chromedp.CSS(previousPage)))
	p.press(kb.Enter)
	p.seeOffsets(testcluster.Numbers(25, 50)...)
	p.press(kb.Enter)
	p.seeOffsets(testcluster.Numbers(0, 25)...)
	if focus := p.text(":focus"); focus != "Previous" {
		t.Errorf("on the first page the focus is on %.40q", focus)
	}
}

func linksADomain(t *testing.T, p *page) {
	for _, domain := range []string{"orders", "backorders"} {
		testcluster.Must(p.Admin.ApplyDomain(p.Ctx, client.DomainSettings{Name: domain, Mode: client.Priority}))(t)
		p.put(domain+"/eu", client.Message{})
	}
	p.do(chromedp.Reload())
	p.click(`tr[data-key="orders"] a`)
	p.seeInOrder("a.row", "orders/eu")
	p.click(".chip")
	p.see("a.row", "backorders/eu")
}
