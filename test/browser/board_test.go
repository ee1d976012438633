package browser

import (
	"bytes"
	"fmt"
	"image"
	"image/draw"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	"github.com/ramify-mq/ramify/internal/ports"
	"github.com/ramify-mq/ramify/test/support/testcluster"
)

// secretOf is in every entry that the test puts for a user. It is also HTML, which the page must show as text.
func secretOf(user int) string { return fmt.Sprintf("<b>secret of %d</b>", user) }

// marks are entries that the game never rewrites, so a page that misses one stays wrong. Each round deletes the last one's.
func marks(round int, fans ...*fan) []client.Message {
	messages := []client.Message{{Topic: "public.team", Key: "Test", Body: fmt.Appendf(nil, `{"name":"Test","played":%d,"points":0}`, round)}}
	for _, f := range fans {
		topic, match := fmt.Sprint("user.", f.user, ".pick"), 9000+round
		messages = append(messages, client.Message{Topic: topic, Key: strconv.Itoa(match - 1), Delete: true},
			client.Message{Topic: topic, Key: strconv.Itoa(match), Body: fmt.Appendf(nil, `{"match":%d,"team":%q,"result":"won"}`, match, secretOf(f.user))})
	}
	return messages
}

func TestTheBoardStaysRightAndPrivateThroughFailures(t *testing.T) {
	chromium := findChromium(t)
	site := ports.For(t)
	cluster := testcluster.Must(launch.Start(t.Context(), launch.Config{Binary: build(t, "./cmd/ramify"), Dir: t.TempDir(), Nodes: 3, Flags: []string{"--http", "off"}}))(t)
	t.Cleanup(cluster.Close)
	proxies := map[string]*launch.Process{}
	var urls []string
	for range 2 {
		web := ports.For(t)
		url := "ws://" + web + "/v1/ws"
		urls = append(urls, url)
		proxies[url] = testcluster.Must(cluster.AddProxy(t.Context(), launch.ProxyConfig{Flags: []string{"--http", web, "--http-origins", "http://" + site}}))(t)
	}
	_, origin := startBoard(t, []string{"RAMIFY_TOKEN=" + cluster.AdminToken},
		"-join", strings.Join(urls, ","), "-port", strings.TrimPrefix(site, "127.0.0.1:"), "-token-life", "6s")
	admin := testcluster.Must(cluster.Dial(t.Context()))(t)
	defer admin.Close()

	// One user's number begins with the other's.
	seven := startBrowser(chromium, testcluster.Site{}.Empty(t)).openBoard(origin, 7)
	seventy := newTab(seven.tab, seven.Cluster).openBoard(origin, 70)
	producer := testcluster.Must(admin.Producer(seven.Ctx, boardQueue, client.ProducerOptions{}))(t)
	round := 0
	mark := func() {
		round++
		for _, m := range marks(round, seven, seventy) {
			testcluster.Must(producer.Put(seven.Ctx, m))(t)
		}
	}
	began := time.Now()
	check := func(when string) {
		t.Helper()
		seven.awaitRight(admin, when)
		seventy.awaitRight(admin, when)
		t.Logf("%.1f s: right %s", time.Since(began).Seconds(), when)
	}

	mark()
	check("at the start")
	seventy.see(seventy.pick(), "Your pick")

	seven.setOffline(true)
	seven.awaitLive(false)
	picked := seven.pick()
	mark()
	seventy.awaitRight(admin, "while another user is offline")
	if slices.Equal(seven.shown(), seven.due(admin)) {
		t.Fatal("the page that is offline has missed nothing")
	}
	seven.setOffline(false)
	seven.see(picked, "Your pick")
	check("after being offline")

	lost := seven.awaitSocket("a socket is open", func(*socket) bool { return true })
	proxies[lost].Kill()
	mark()
	seven.awaitSocket("the page is at the other proxy", func(s *socket) bool { return s.url != lost })
	check("after the proxy was killed")

	testcluster.Must(cluster.Primary(seven.Ctx, boardQueue))(t).Kill()
	picked = seventy.pick()
	mark()
	seventy.see(picked, "Your pick")
	check("after the primary was killed")

	seven.awaitSocket("a socket has outlived its first token", func(s *socket) bool {
		return slices.ContainsFunc(s.received, func(f frame) bool {
			if len(f.Messages) == 0 {
				return false
			}
			stored, err := time.Parse(time.RFC3339, f.Messages[0].Time)
			return err == nil && stored.After(s.firstExpiry.Add(2*time.Second))
		})
	})
	mark()
	check("after the token was renewed")

	// The backend takes a pick's topic for its user, which is safe only because of this.
	forged := evaluate[string](seven.page, `(async () => {
		const { connect } = await import("/ramify.js");
		const token = async () => (await fetch("/token?user=7", { method: "POST" })).text();
		const client = await connect({ url: (await (await fetch("/servers")).text()).split(" "), token });
		return client.put("priority/board-picks", "{}", { topic: "user.70" }).then(() => "stored", (error) => error.code);
	})()`)
	if forged != "forbidden" {
		t.Errorf("a pick in another user's name was %s", forged)
	}
	seven.expectOnlyItsOwn(seventy)
	seventy.expectOnlyItsOwn(seven)
}

// expectOnlyItsOwn reads every frame that the tab has received.
func (f *fan) expectOnlyItsOwn(other *fan) {
	f.T.Helper()
	own := false
	for _, received := range f.frames() {
		own = own || bytes.Contains(received.raw, []byte(secretOf(f.user)))
		leaked := bytes.Contains(received.raw, []byte(secretOf(other.user)))
		for _, m := range received.Messages {
			leaked = leaked || !f.mayRead(m.Topic)
		}
		if leaked {
			f.T.Errorf("user %d received another's entry: %q", f.user, received.raw)
		}
		if received.Op == "gap" {
			f.T.Errorf("user %d could not resume where it was: %q", f.user, received.raw)
		}
	}
	if !own {
		f.T.Errorf("the frames of user %d lack its own entries, so they were not recorded", f.user)
	}
}

func TestTheBoardRestartsItsOwnNodeAndLeavesNothingBehind(t *testing.T) {
	chromium, temporary := findChromium(t), t.TempDir()
	board, origin := startBoard(t, []string{"TMPDIR=" + temporary}, "-port", "0")
	seven := startBrowser(chromium, testcluster.Site{}.Empty(t)).openBoard(origin, 7)
	seven.await("four matches are shown", func() bool { return seven.count(".match") == 4 })
	seven.see(seven.pick(), "Your pick")

	pidOf := func(server string) int {
		return testcluster.Must(strconv.Atoi(awaitLine(t, board, server+`: kill -9 (\d+)\n`)))(t)
	}
	if err := syscall.Kill(pidOf("node-1"), syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	seven.awaitLive(false)
	seven.awaitLive(true)
	seven.see(seven.pick(), "Your pick")

	servers := []int{pidOf("(?s:has died.*)node-1"), pidOf("proxy-1"), pidOf("proxy-2")}
	if err := board.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	seven.awaitLive(false)
	seven.await("the board has ended", func() bool { return !board.Running() })
	for _, pid := range servers {
		if syscall.Kill(pid, 0) == nil {
			t.Errorf("process %d is still running", pid)
		}
	}
	if left := testcluster.Must(filepath.Glob(filepath.Join(temporary, "ramify*")))(t); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
}

// docs/board.png is board.png.
func TestScreenshotsOfTheBoard(t *testing.T) {
	if *screenshots == "" {
		t.Skip("pass -screenshots DIR to look at the board")
	}
	chromium := findChromium(t)
	board, origin := startBoard(t, nil, "-port", "0", "-minute", "200ms")
	f := startBrowser(chromium, testcluster.Site{}.Empty(t)).openBoard(origin, 7)
	shoot := func(name string, width, height int64) {
		f.do(chromedp.EmulateViewport(width, height))
		picture := testcluster.Must(chromedp.Run(f.tab, chromedp.FullScreenshot(100)))(t)
		if err := os.WriteFile(filepath.Join(*screenshots, name+".png"), shrink(t, picture), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	shoot("board-new", 1440, 900)
	f.await("the user has won", func() bool {
		if f.count("button.picked") < 3 && f.count("button:enabled") > 0 {
			evaluate[int](f.page, `document.querySelector("button:enabled")?.click(), 0`)
		}
		return f.count(`[data-result="won"]`) > 0 && f.count("#picks li") == 5
	})

	// The game is frozen at a goal. This browser shows no animations, so the cheer is made to stay.
	const scored = `.match:not(.over):is([style*="--x: 0;"], [style*="--x: 100;"])`
	f.await("a goal is scored", func() bool {
		if f.count(scored) == 0 {
			return false
		}
		_ = board.Signal(syscall.SIGSTOP)
		time.Sleep(time.Second) // What is on its way arrives.
		if f.count(scored) > 0 {
			return true
		}
		_ = board.Signal(syscall.SIGCONT)
		return false
	})
	evaluate[int](f.page, "document.querySelector("+quoted(scored+" .cheer")+").style.opacity = 1")
	shoot("board", 1280, 760)
	shoot("board-tablet", 820, 1100)
	shoot("board-phone", 375, 800)
	_ = board.Signal(syscall.SIGCONT)
	f.setOffline(true)
	f.awaitLive(false)
	shoot("board-offline", 1280, 760)
}

// shrink drops the lowest bits of each colour, which are mostly the noise with which Chromium dithers gradients.
func shrink(t *testing.T, picture []byte) []byte {
	decoded := testcluster.Must(png.Decode(bytes.NewReader(picture)))(t)
	plain := image.NewRGBA(decoded.Bounds())
	draw.Draw(plain, plain.Rect, decoded, image.Point{}, draw.Src)
	for i := range plain.Pix {
		plain.Pix[i] |= 3
	}
	var smaller bytes.Buffer
	if err := (&png.Encoder{CompressionLevel: png.BestCompression}).Encode(&smaller, plain); err != nil {
		t.Fatal(err)
	}
	return smaller.Bytes()
}
