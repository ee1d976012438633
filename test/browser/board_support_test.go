package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/golang-jwt/jwt/v5"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	"github.com/ramify-mq/ramify/test/support/testcluster"
)

const (
	top        = "../.."
	boardQueue = "state/board"
	// buildPatience is for a board that must first install packages and compile Ramify.
	buildPatience = 3 * time.Minute
)

// build compiles a program of the main module. Unlike "go build", "go run" keeps what it has linked for the next test.
func build(t *testing.T, pkg string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), filepath.Base(pkg))
	if output, err := exec.Command("go", "-C", top, "run", "-exec", "cp", pkg, path).CombinedOutput(); err != nil {
		t.Fatalf("building %s: %v\n%s", pkg, err, output)
	}
	return path
}

// startBoard runs examples/board in the checkout, and returns the page's origin once it is served.
func startBoard(t *testing.T, variables []string, flags ...string) (board *launch.Process, origin string) {
	t.Helper()
	args := append([]string{"-c", `cd "$0" && exec "$@"`, testcluster.Must(filepath.Abs(top))(t), build(t, "./examples/board")}, flags...)
	board = testcluster.Must(launch.StartProgram("board", t.TempDir(), variables, "sh", args...))(t)
	t.Cleanup(func() {
		_ = board.Terminate()
		if t.Failed() {
			t.Logf("the board printed:\n%s", board.LogTail())
		}
	})
	return board, awaitLine(t, board, `The board is at (\S+)/\?`)
}

// awaitLine returns what the pattern's group matches in the program's output.
func awaitLine(t *testing.T, program *launch.Process, pattern string) string {
	t.Helper()
	for deadline := time.Now().Add(buildPatience); program.Running() && time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if found := regexp.MustCompile(pattern).FindSubmatch(testcluster.Must(os.ReadFile(program.LogFile))(t)); found != nil {
			return string(found[1])
		}
	}
	t.Fatalf("%s never printed %q", program.Name, pattern)
	return ""
}

// fan is a user's tab, with a record of its WebSockets as the browser saw them.
type fan struct {
	*page
	user int

	mu      sync.Mutex
	sockets map[network.RequestID]*socket
}

type socket struct {
	url    string
	closed bool
	// firstExpiry is that of the token in the hello.
	firstExpiry time.Time
	received    []frame
}

type frame struct {
	Op       string `msgpack:"op"`
	Token    string `msgpack:"token"`
	Messages []struct {
		Topic string `msgpack:"topic"`
		Time  string `msgpack:"time"`
	} `msgpack:"messages"`

	raw []byte
}

func (p *page) openBoard(origin string, user int) *fan {
	p.T.Helper()
	f := &fan{page: p, user: user, sockets: map[network.RequestID]*socket{}}
	listening, stop := context.WithCancel(p.tab)
	p.T.Cleanup(stop)
	if err := chromedp.Listen(listening, f.record); err != nil {
		p.T.Fatal(err)
	}
	testcluster.Must(chromedp.Call(p.tab, network.Enable, network.EnableParams{}))(p.T)
	p.open(fmt.Sprint(origin, "/?user=", user))
	f.awaitLive(true)
	return f
}

func (f *fan) record(event any) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch e := event.(type) {
	case *network.EventWebSocketCreated:
		f.sockets[e.RequestID] = &socket{url: e.URL}
	case *network.EventWebSocketClosed:
		f.sockets[e.RequestID].closed = true
	case *network.EventWebSocketFrameReceived:
		s := f.sockets[e.RequestID]
		s.received = append(s.received, f.decode(e.Response))
	case *network.EventWebSocketFrameSent:
		if sent := f.decode(e.Response); sent.Op == "hello" {
			var claims jwt.RegisteredClaims
			if _, _, err := jwt.NewParser().ParseUnverified(sent.Token, &claims); err != nil {
				f.T.Errorf("the token of user %d: %v", f.user, err)
				return
			}
			f.sockets[e.RequestID].firstExpiry = claims.ExpiresAt.Time
		}
	}
}

func (f *fan) decode(from *network.WebSocketFrame) frame {
	decoded := frame{raw: from.PayloadData}
	if err := msgpack.Unmarshal(from.PayloadData, &decoded); err != nil {
		f.T.Errorf("a frame of user %d is not msgpack: %v: %q", f.user, err, from.PayloadData)
	}
	return decoded
}

// awaitSocket waits for an open socket that has been welcomed and passes the test, and returns its URL.
func (f *fan) awaitSocket(what string, passes func(*socket) bool) (url string) {
	f.T.Helper()
	f.await(what, func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		for _, s := range f.sockets {
			if !s.closed && len(s.received) > 0 && s.received[0].Op == "welcome" && passes(s) {
				url = s.url
			}
		}
		return url != ""
	})
	return url
}

func (f *fan) frames() (all []frame) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range f.sockets {
		all = append(all, s.received...)
	}
	return all
}

func (f *fan) mayRead(topic string) bool {
	return strings.HasPrefix(topic, "public.") || strings.HasPrefix(topic, fmt.Sprint("user.", f.user, "."))
}

func (f *fan) awaitLive(live bool) {
	f.T.Helper()
	f.await(fmt.Sprint("live is ", live), func() bool { return f.count(fmt.Sprintf(`body[data-live="%v"]`, live)) == 1 })
}

func (f *fan) setOffline(offline bool) {
	f.T.Helper()
	rules := network.EmulateNetworkConditionsByRuleParams{MatchedNetworkConditions: []*network.Conditions{}}
	if offline {
		rules.MatchedNetworkConditions = []*network.Conditions{{Offline: true, DownloadThroughput: -1, UploadThroughput: -1}}
	}
	testcluster.Must(chromedp.Call(f.tab, network.EmulateNetworkConditionsByRule, rules))(f.T)
	state := network.OverrideNetworkStateParams{Offline: offline, DownloadThroughput: -1, UploadThroughput: -1}
	testcluster.Must(chromedp.Call(f.tab, network.OverrideNetworkState, state))(f.T)
}

// pick clicks in the match that has the most time left, and returns the selector of that button once it is picked.
func (f *fan) pick() (picked string) {
	f.T.Helper()
	return evaluate[string](f.page, `{
		const worth = (button) => Number(button.querySelector("small").textContent);
		const [button] = [...document.querySelectorAll("button.home:enabled")].sort((a, b) => worth(b) - worth(a));
		button.click();
		'.match[data-key="' + button.closest(".match").dataset.key + '"] button.home.picked';
	}`)
}

// shown has a line for each entry that the page shows.
func (f *fan) shown() []string {
	f.T.Helper()
	lines := strings.Split(evaluate[string](f.page, `{
		const lines = (kind, rows, parts) => [...document.querySelectorAll(rows)].map((row) =>
			[kind, row.dataset.key, ...[...row.querySelectorAll(parts)].map((part) => part.textContent)].join(" | "));
		[...lines("match", ".match", ".name, .goals, time"), ...lines("team", "#teams li", ".name, small, b"),
			...lines("pick", "#picks li", ".name, small"), "points | " + document.querySelector("#points").textContent].join("\n");
	}`), "\n")
	slices.Sort(lines)
	return lines
}

// due has the lines that the page should show, from a new snapshot of the whole queue.
func (f *fan) due(admin *client.Client) (lines []string) {
	f.T.Helper()
	table := testcluster.Must(admin.Table(f.Ctx, boardQueue, client.ListenOptions{}))(f.T)
	defer table.Close()
	points := "0"
	for m := range table.All() {
		if !f.mayRead(m.Topic) {
			continue
		}
		kind := m.Topic[strings.LastIndex(m.Topic, ".")+1:]
		if kind == "points" {
			points = string(m.Body)
			continue
		}
		var e struct {
			Name, Team, Result            string
			Played, Points, Minute, Worth int
			Sides                         [2]struct {
				Name  string
				Goals []int
			}
		}
		if err := json.Unmarshal(m.Body, &e); err != nil {
			f.T.Fatal(err)
		}
		clock := fmt.Sprint(e.Minute, "′")
		if e.Worth == 0 {
			clock = "Full time"
		}
		home, away := e.Sides[0], e.Sides[1]
		lines = append(lines, kind+" | "+m.Key+" | "+map[string]string{
			"match": fmt.Sprintf("%s | %d | %d | %s | %s", home.Name, len(home.Goals), len(away.Goals), clock, away.Name),
			"team":  fmt.Sprintf("%s | %d | %d", e.Name, e.Played, e.Points),
			"pick":  fmt.Sprintf("%s | %s", e.Team, e.Result),
		}[kind])
	}
	lines = append(lines, "points | "+points)
	slices.Sort(lines)
	return lines
}

// awaitRight waits until the page is live and shows exactly what the queue has for its user.
func (f *fan) awaitRight(admin *client.Client, when string) {
	f.T.Helper()
	f.awaitLive(true)
	for deadline := time.Now().Add(testcluster.Patience); ; time.Sleep(50 * time.Millisecond) {
		due, shown := f.due(admin), f.shown()
		if slices.Equal(due, shown) {
			return
		}
		if time.Now().After(deadline) {
			f.T.Fatalf("%s, user %d is shown\n%s\nand the queue has\n%s", when, f.user, strings.Join(shown, "\n"), strings.Join(due, "\n"))
		}
	}
}
