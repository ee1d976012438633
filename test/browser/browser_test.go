// Package browser tests the web console and examples/board in Chromium. It is a module of its own, so that Ramify does not depend on chromedp.
package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/ports"
	"github.com/ramify-mq/ramify/server"
	"github.com/ramify-mq/ramify/test/support/testcluster"
)

// These names lead to loopback, and no other resolves. The first is as one whose DNS has been changed, and the second is a reverse proxy's.
const (
	reboundHost = "rebound.test"
	publicHost  = "mq.test"
)

// findChromium never skips if RAMIFY_TEST_CHROMIUM is set, which is how .ci/run knows that the tests have run.
func findChromium(t *testing.T) string {
	if named := os.Getenv("RAMIFY_TEST_CHROMIUM"); named != "" {
		return named
	}
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	t.Skip("there is no Chromium: install it, or name it in RAMIFY_TEST_CHROMIUM")
	return ""
}

// page is a tab of a browser with an empty profile, beside a cluster.
type page struct {
	*testcluster.Cluster
	// tab ends with the cluster's patience. browser outlasts it, and is for opening further tabs.
	tab, browser context.Context
	// home is the console's address on the first node.
	home string
}

func start(t *testing.T, nodes int, tune ...func(*server.NodeConfig)) *page {
	chromium := findChromium(t)
	tune = append(tune, func(config *server.NodeConfig) { config.HTTP = ports.For(t) })
	p := startBrowser(chromium, testcluster.Start(t, nodes, tune...))
	p.home = p.Nodes[0].HTTP() + "/console/"
	return p
}

// run is a subtest in a new tab of the same browser, beside the same cluster. The tab starts on the console's first page.
func (p *page) run(t *testing.T, name string, test func(*testing.T, *page)) {
	t.Run(name, func(t *testing.T) {
		cluster := p.In(t)
		cluster.RenewPatience()
		within := newTab(p.browser, cluster)
		within.home = p.home
		within.do(chromedp.EmulateViewport(1280, 900))
		within.signIn()
		test(t, within)
	})
}

func startBrowser(chromium string, cluster *testcluster.Cluster) *page {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(chromium), chromedp.DisableGPU, chromedp.IgnoreCertErrors,
		chromedp.StartTimeout(testcluster.Patience), chromedp.WindowSize(1280, 900), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("force-prefers-reduced-motion", true), chromedp.Flag("hide-scrollbars", true),
		chromedp.Flag("host-resolver-rules", "MAP "+reboundHost+" 127.0.0.1, MAP "+publicHost+" 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	browser, closeBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	cluster.T.Cleanup(closeBrowser)
	return newTab(browser, cluster)
}

// newTab opens a tab in a browser, or in the browser of another tab.
func newTab(browser context.Context, cluster *testcluster.Cluster) *page {
	t := cluster.T
	tab, closeTab := chromedp.NewContext(browser)
	t.Cleanup(closeTab)
	// The browser lives as long as the context of its first action.
	cluster.Check(chromedp.Do(tab, chromedp.Navigate("about:blank")))
	patient, giveUp := context.WithCancel(tab)
	context.AfterFunc(cluster.Ctx, giveUp)
	p := &page{Cluster: cluster, tab: patient, browser: tab}

	// The page's policy refuses all that is not its own, and an exception is a fault however the page looks.
	watched := make(chan struct{})
	watching, stopWatching := context.WithCancel(tab)
	messages := chromedp.Console(watching)
	go func() {
		defer close(watched)
		for message, err := range messages {
			if err == nil && (message.Type == chromedp.ConsoleException || strings.Contains(message.Text, "Content Security Policy")) {
				t.Errorf("the browser reports: %s", message.Text)
			}
		}
	}()
	t.Cleanup(func() { stopWatching(); <-watched })
	return p
}

func (p *page) do(steps ...chromedp.Action[chromedp.Void]) {
	p.T.Helper()
	if err := chromedp.Do(p.tab, steps...); err != nil {
		p.T.Fatal(err)
	}
}

func evaluate[T bool | int | string](p *page, script string) T {
	p.T.Helper()
	return testcluster.Must(chromedp.Run(p.tab, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise)))(p.T)
}

func quoted(text string) string {
	encoded, _ := json.Marshal(text)
	return string(encoded)
}

// ticket is what "ramify console" prints for the first node.
func (p *page) ticket() string {
	return testcluster.Must(p.Dial(p.Nodes[0].Addr()).Admin().ConsoleTicket(p.Ctx))(p.T).URL
}

func (p *page) signIn() {
	p.T.Helper()
	p.open(p.ticket())
	p.see("h1", "The cluster is")
}

// open loads an address afresh, even if only its fragment is new.
func (p *page) open(address string) {
	p.T.Helper()
	p.do(chromedp.Navigate("about:blank"), chromedp.Navigate(address))
}

func (p *page) visit(fragment string) { evaluate[string](p, "location.hash = "+quoted(fragment)) }

func (p *page) visitQueue(name, tab string) {
	p.visit("#/queue?" + url.Values{"name": {name}, "tab": {tab}}.Encode())
}

func (p *page) text(selector string) string {
	p.T.Helper()
	return evaluate[string](p, fmt.Sprintf(`[...document.querySelectorAll(%s)].map((e) => e.textContent).join("\n")`, quoted(selector)))
}

func (p *page) count(selector string) int {
	p.T.Helper()
	return evaluate[int](p, fmt.Sprintf("document.querySelectorAll(%s).length", quoted(selector)))
}

func (p *page) await(what string, holds func() bool) {
	p.T.Helper()
	for deadline := time.Now().Add(testcluster.Patience); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.T.Fatalf("it never came true that %s; the page says:\n%s", what, evaluate[string](p, "document.body.innerText"))
		}
	}
}

// see waits until the elements that a selector finds have each of the texts.
func (p *page) see(selector string, texts ...string) {
	p.T.Helper()
	for _, text := range texts {
		p.await(fmt.Sprintf("%s has %q", selector, text), func() bool { return strings.Contains(p.text(selector), text) })
	}
}

// seeSoMany waits until a selector finds exactly n elements.
func (p *page) seeSoMany(n int, selector string) {
	p.T.Helper()
	p.await(fmt.Sprintf("there are %d of %s", n, selector), func() bool { return p.count(selector) == n })
}

// seeInOrder waits until the elements that a selector finds have exactly these texts.
func (p *page) seeInOrder(selector string, texts ...string) {
	p.T.Helper()
	p.await(fmt.Sprintf("%s are %q", selector, texts), func() bool { return p.text(selector) == strings.Join(texts, "\n") })
}

func (p *page) valueOf(selector string) string {
	p.T.Helper()
	return evaluate[string](p, fmt.Sprintf("document.querySelector(%s).value", quoted(selector)))
}

// enter replaces the text of a field, and presses Enter there.
func (p *page) enter(field, text string) {
	p.T.Helper()
	selector := fmt.Sprintf("input[name=%s]", field)
	p.click(selector)
	evaluate[int](p, fmt.Sprintf("document.querySelector(%s).select(), 0", quoted(selector)))
	p.press(kb.Backspace + text + kb.Enter)
}

func (p *page) back() { evaluate[int](p, "history.back(), 0") }

func (p *page) click(selector string) {
	p.T.Helper()
	usable := selector + ":not(:disabled, [aria-disabled])"
	// A list that arrives would move the element from under the pointer.
	p.await(selector+" is there", func() bool { return p.count(usable) > 0 && p.count(`.loading, .caveat[data-key="behind"]`) == 0 })
	p.do(chromedp.Click(chromedp.CSS(selector)))
}

func (p *page) press(keys string) {
	p.T.Helper()
	p.do(chromedp.KeyEvent(keys))
}

// pressSlash types as a keyboard does. KeyEvent sends the character even if the page has cancelled the key.
func (p *page) pressSlash() {
	p.T.Helper()
	down := input.DispatchKeyEventParams{Type: input.DispatchKeyEventTypeKeyDown, Key: "/", Text: "/"}
	testcluster.Must(chromedp.Call(p.tab, input.DispatchKeyEvent, down))(p.T)
}

func (p *page) put(queue string, messages ...client.Message) {
	p.T.Helper()
	producer := testcluster.Must(p.Dial().Producer(p.Ctx, queue, client.ProducerOptions{}))(p.T)
	for _, m := range messages {
		testcluster.Must(producer.PutAsync(p.Ctx, m))(p.T)
	}
	if err := producer.Close(); err != nil {
		p.T.Fatal(err)
	}
}

// reject makes dead letters of an app's next n messages.
func (p *page) reject(queue, app string, n int, reason string) {
	p.T.Helper()
	consumer := testcluster.Must(p.Dial().Consumer(p.Ctx, queue, client.ConsumerOptions{App: app, Limit: n}))(p.T)
	for d, err := range consumer.Messages(p.Ctx) {
		testcluster.Must(d, err)(p.T).Reject(reason)
	}
	if err := consumer.Close(); err != nil {
		p.T.Fatal(err)
	}
}
