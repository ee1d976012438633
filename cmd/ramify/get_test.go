package main

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/wire"
)

func (u *user) hasLag(queue string, want int) {
	u.t.Helper()
	if app := u.info(queue).Apps[0]; app.Lag != want || app.Ready != want {
		u.t.Fatalf("want %d ready and no others, got %+v", want, app)
	}
}

func TestGetTakesNoMoreThanItIsAskedFor(t *testing.T) {
	u, _ := withNode(t)
	u.feed(numberLines(0, 5000), "put", "jobs").exits(0)
	u.same(u.run("get", "jobs", "-n", "0"), "")
	first := u.start("get", "jobs", "-n", "3").exits(0)
	u.same(first.stdout.String(), numberLines(0, 3))
	u.same(first.stderr.String(), "ready\n")
	u.same(u.run("get", "jobs", "--count", "2997", "--window", "7"), numberLines(3, 3000))
	u.hasLag("jobs", 2000)
}

func TestGetPrintsAndAcksPromptlyAndEndsWhenIdle(t *testing.T) {
	u, _ := withNode(t)
	u.same(u.run("get", "jobs", "--idle", "20ms"), "")
	get := u.listen("jobs")
	u.run("put", "jobs", "hello")
	get.awaitText(&get.stdout, "hello\n")
	u.await("the ack", func() bool { return u.info("jobs").Apps[0].Lag == 0 })
	get.signal(syscall.SIGINT).exits(0)
}

func TestNoAckHoldsWhatItPrintsAndGivesItBack(t *testing.T) {
	u, _ := withNode(t)
	u.feed(numberLines(0, 3000), "put", "jobs").exits(0)
	u.same(u.run("get", "jobs", "--no-ack", "-n", "2500"), numberLines(0, 2500))
	get := u.listen("jobs", "--no-ack", "--window", "5")
	get.awaitText(&get.stdout, "4\n")
	if held := u.info("jobs").Apps[0].Held; held != 5 {
		t.Errorf("%d are held", held)
	}
	u.same(get.signal(syscall.SIGTERM).exits(0).stdout.String(), numberLines(0, 5))
	u.hasLag("jobs", 3000)
	u.contains(u.run("get", "jobs", "-n", "1", "--json"), `"offset":0,`, `"attempt":1,`)
}

const threeOrders = `{"topic":"eu.paid","props":{"total":5},"body":"small"}
{"topic":"us.paid","props":{"total":500},"body":"far"}
{"topic":"eu.paid","props":{"total":500},"body":"large"}`

func TestAppsFiltersAndTopicsChooseMessages(t *testing.T) {
	u, _ := withNode(t)
	u.run("get", "fanout/orders", "--app", "big", "--app-filter", "total > 100", "-n", "0")
	u.feed(threeOrders, "put", "fanout/orders", "--json").exits(0)
	u.same(u.run("get", "fanout/orders", "--app", "big", "-n", "2"), "far\nlarge\n")
	u.same(u.run("get", "fanout/orders", "--app", "all", "--topic", "eu.*", "--filter", "total > 100", "-n", "1"), "large\n")
	u.same(u.run("get", "fanout/orders", "--app", "all", "-n", "2"), "small\nfar\n")

	u.start("get", "fanout/orders").exits(exitRefused, "app")
	u.start("get", "fanout/orders", "--app", "big", "--app-filter", "total > 1").exits(exitRefused, "filter")
	if refused := u.start("get", "jobs", "--filter", "total = 1").exits(exitRefused, "column", "=="); strings.Contains(refused.stderr.String(), "ready") {
		t.Error("a consumer that was refused said that it was ready")
	}
}

func TestTheHighestPriorityGetsEverything(t *testing.T) {
	u, _ := withNode(t)
	standby, active := u.listen("jobs", "--priority", "-1", "-n", "1"), u.listen("jobs", "--priority", "10")
	u.feed(numberLines(0, 50), "put", "jobs").exits(0)
	active.awaitText(&active.stdout, "49\n").signal(syscall.SIGTERM).exits(0)
	u.run("put", "jobs", "later")
	u.same(active.stdout.String()+standby.exits(0).stdout.String(), numberLines(0, 50)+"later\n")
}

func TestGetListensToABroadcast(t *testing.T) {
	u, _ := withNode(t)
	two := u.listen("broadcast/orders", "-n", "2", "--priority", "0")
	chosen := u.listen("broadcast/orders", "--topic", "eu.*", "--filter", "total > 100", "--json")
	u.feed(threeOrders, "put", "broadcast/orders", "--json").exits(0, "3 messages sent to broadcast/orders")
	u.same(two.exits(0).stdout.String(), "small\nfar\n")
	u.same(withoutTimes(chosen.awaitText(&chosen.stdout, "\n").stdout.String()), `{"topic":"eu.paid","props":{"total":500},"body":"large"}`+"\n")
	u.start("put", "broadcast/unheard", "x").exits(0, "sent to broadcast/unheard, for 0 subscribers")
	for _, flag := range []string{"--app=a", "--app-filter=x", "--priority=1"} {
		u.start("get", "broadcast/orders", flag).exits(exitRefused, "broadcast", "leave out")
	}
}

func TestAGapIsAnnouncedAndIsNotCounted(t *testing.T) {
	u, node := withNode(t)
	plain, asJSON := u.listen("broadcast/news", "-n", "1"), u.listen("broadcast/news", "-n", "1", "--json")
	node.signal(syscall.SIGTERM).exits(0)
	plain.awaitText(&plain.stderr, "gap: ")
	asJSON.awaitText(&asJSON.stdout, `"live":false}}`)
	u.serve("serve")
	plain.awaitText(&plain.stderr, "live again")
	asJSON.awaitText(&asJSON.stdout, `"live":true}}`)
	u.run("put", "broadcast/news", "back")
	u.same(plain.exits(0).stdout.String(), "back\n")
	u.contains(asJSON.exits(0).stdout.String(), `{"gap":{"reason":"`, `"body":"back"`)
}

func TestAFailedWriteAcksNothing(t *testing.T) {
	u, _ := withNode(t)
	u.feed(numberLines(0, 10), "put", "jobs").exits(0)
	reader, closedPipe := u.pipe()
	reader.Close()
	u.startWith(nil, closedPipe, "get", "jobs").exits(0)
	u.hasLag("jobs", 10)

	readOnly, err := os.Open(u.writeFile("output", ""))
	u.check(err)
	defer readOnly.Close()
	u.startWith(nil, readOnly, "get", "jobs").exits(exitRefused, "cannot print")
	u.hasLag("jobs", 10)
	u.contains(u.run("get", "jobs", "-n", "1", "--json"), `"attempt":1,`)
}

func TestASignalEndsAGetWhoseOutputIsBlocked(t *testing.T) {
	u, _ := withNode(t)
	const total = 3000
	line := strings.Repeat("x", 999) + "\n"
	u.feed(strings.Repeat(line, total), "put", "jobs").exits(0)
	unread, output := u.pipe()
	get := u.startWith(nil, output, "get", "jobs", "--ack-on-write")
	output.Close()
	u.await("some acks", func() bool { return u.info("jobs").Apps[0].Lag < total })
	get.signal(syscall.SIGTERM).exits(0)

	printed, err := io.ReadAll(unread)
	u.check(err)
	u.same(string(printed), strings.Repeat(line, len(printed)/len(line)))
	u.hasLag("jobs", total-len(printed)/len(line))
}

func TestGetWarnsOfWhatWouldKeepItWaitingInSilence(t *testing.T) {
	u, node := withNode(t)
	get := u.start("get", "jobs", "--topic", "tennis.>")
	get.awaitText(&get.stderr, "# matches any number of words\nready\n")
	node.kill()
	u.serve("serve", "--data", t.TempDir(), "--listen", node.addr())
	get.awaitText(&get.stderr, "still trying to reconnect, but the server belongs to another cluster")
	get.signal(syscall.SIGINT).exits(0)
}

func TestNoAckWithIdlePrintsMoreThanADefaultWindow(t *testing.T) {
	u, _ := withNode(t)
	u.feed(numberLines(0, 1500), "put", "jobs").exits(0)
	get := u.listen("jobs", "--no-ack", "--idle", "1h")
	get.awaitText(&get.stdout, "\n1499\n").signal(syscall.SIGINT).exits(0)
	u.hasLag("jobs", 1500)
}

func TestWhatNoAckHoldsOutlastsTheAckTimeout(t *testing.T) {
	u, _ := withNode(t)
	u.run("domain", "apply", "quick", "--mode", "priority", "--ack-timeout", "2s", "--max-attempts", "1")
	u.run("put", "quick/jobs", "x")
	u.same(u.run("get", "quick/jobs", "--no-ack", "--idle", "2500ms"), "x\n")
	u.hasUntried("quick/jobs", 1)
}

func TestNoAckFailsWhenItCannotHoldAllThatIsWanted(t *testing.T) {
	h := holder{wantsAll: true, bytes: wire.MaxWindowBytes - 1000}
	if err := h.hold(&client.Delivery{}); err != nil {
		t.Fatal(err)
	}
	if err := h.hold(&client.Delivery{Message: client.Message{Body: make([]byte, 1000)}}); !errors.Is(err, errHoldsNoMore) {
		t.Fatalf("got %v", err)
	}
}

func TestAFileIsSyncedBeforeItsLinesAreAcked(t *testing.T) {
	u, _ := withNode(t)
	u.feed(numberLines(0, 10), "put", "jobs").exits(0)
	file, err := os.Create(filepath.Join(u.home, "output"))
	u.check(err)
	defer file.Close()

	c, err := (&connection{token: "@" + u.adminTokenPath()}).dial(t.Context())
	u.check(err)
	consumer, err := c.Consumer(t.Context(), "jobs", client.ConsumerOptions{Limit: 10})
	u.check(err)
	failing := newPagePrinter(io.Discard, func() error { return syscall.EIO })
	if err := printStream(t.Context(), consumerStream{Consumer: consumer}, output{}, failing, 0); !errors.Is(err, syscall.EIO) {
		t.Errorf("got %v", err)
	}
	u.check(c.Close())
	u.hasUntried("jobs", 10)
	if (output{file: file, isRegular: true}).safePrinter().(*pagePrinter).sync == nil {
		t.Error("a file is not synced")
	}

	u.startWith(nil, file, "get", "jobs", "-n", "10").exits(0)
	u.same(u.readFile("output"), numberLines(0, 10))
	u.hasLag("jobs", 0)
}

func TestAnInterruptedPeekFails(t *testing.T) {
	u, _ := withNode(t)
	u.feed(strings.Repeat(strings.Repeat("x", 999)+"\n", 1000), "put", "jobs").exits(0)
	reader, writer := u.pipe()
	peek := u.startWith(nil, writer, "peek", "jobs")
	_, err := reader.Read(make([]byte, 1))
	u.check(err)
	peek.signal(syscall.SIGTERM).exits(exitRefused, "interrupted")
	u.shell("ramify peek jobs | head -1").exits(0)
}
