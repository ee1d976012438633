package streams

import (
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// catchUp reads from a position to the head, and returns what came and the cursor there.
func catchUp(c *Cluster, at *client.Client, queue string, from client.Position) (events []string, cursor string) {
	c.T.Helper()
	s := c.Listen(at, queue, client.ListenOptions{From: from, Snapshot: true})
	defer s.Close()
	for e, err := range s.Messages(c.Ctx) {
		if Must(e, err)(c.T).Gap != nil {
			events = append(events, "gap")
		} else {
			events = append(events, spell(e.Message))
		}
	}
	return events, s.Cursor()
}

func expectAfter(c *Cluster, at *client.Client, queue, cursor, want string) (next string) {
	c.T.Helper()
	events, next := catchUp(c, at, queue, client.After(cursor))
	same(c, events, want)
	return next
}

func TestAPurgeOrANewQueueOfTheNameIsOneGap(t *testing.T) {
	t.Parallel()
	c := Start(t, 1)
	at := c.Dial(c.AddProxy("edge").Addr())
	for _, queue := range []string{news, prices} {
		p := c.Producer(at, queue)
		attached := c.Listen(at, queue, client.ListenOptions{})
		set(c, p, "a=1 b=1")
		c.Same("before the purge", c.Hear(attached, 2), []int{1, 1})
		cursor := attached.Cursor()
		c.Check(c.Admin.Purge(c.Ctx, queue, client.PurgeOptions{}))
		set(c, p, "c=2")
		if c.Next(attached).Gap == nil {
			t.Fatalf("a subscriber of %s has no gap after a purge", queue)
		}
		c.Same("after the purge", c.Hear(attached, 1), []int{2})
		cursor = expectAfter(c, at, queue, cursor, "gap c=2")
		expectAfter(c, at, queue, cursor, "")

		c.Check(at.Admin().RemoveQueue(c.Ctx, queue))
		for _, err := range attached.Messages(c.Ctx) {
			if !errors.Is(err, client.ErrNotFound) {
				t.Fatalf("a subscriber of %s, which was removed, got %v", queue, err)
			}
		}
		set(c, c.Producer(at, queue), "d=3 e=3 f=3 g=3")
		expectAfter(c, at, queue, cursor, "gap d=3 e=3 f=3 g=3")
	}
}

func TestOnlyAPlaceThatHasBeenDiscardedIsAGap(t *testing.T) {
	t.Parallel()
	c := Start(t, 1)
	at := c.Dial()
	for mode, want := range map[client.Mode]string{client.Stream: "gap", client.State: "gap b=1"} {
		domain := "brief-" + string(mode)
		Must(c.Admin.ApplyDomain(c.Ctx, client.DomainSettings{Name: domain, Mode: mode, Retain: new(time.Second)}))(t)
		queue := domain + "/q"
		p := c.Producer(at, queue)
		set(c, p, "a=1")
		_, early := catchUp(c, at, queue, client.Oldest())
		quiet := c.Listen(at, queue, client.ListenOptions{Filter: `$key == "rare"`})
		set(c, p, "b=1")
		if mode == client.State {
			set(c, p, "-a")
		}
		c.Await("the place is discarded", func() bool {
			events, _ := catchUp(c, at, queue, client.After(early))
			return strings.Join(events, " ") == want
		})
		set(c, p, "rare=2")
		c.Same("one that has matched nothing meanwhile", c.Hear(quiet, 1), []int{2})
	}
}

func TestASubscriberThatReturnsGetsOnlyTheNewestOfWhatChanged(t *testing.T) {
	t.Parallel()
	c := Start(t, 1)
	for queue, at := range map[string]*client.Client{"state/near": c.Dial(), "state/far": c.Dial(c.AddProxy("edge").Addr())} {
		// This one keeps the caches on the way filled.
		c.Listen(at, queue, client.ListenOptions{})
		p := c.Producer(at, queue)
		set(c, p, "milk=1 rum=1 tea=1 salt=1")
		_, cursor := catchUp(c, at, queue, client.Oldest())
		for _, changes := range []string{"tea=2 milk=2", "-rum tea=3", "-milk", "milk=4"} {
			set(c, p, changes)
		}
		expectAfter(c, at, queue, cursor, "-rum tea=3 milk=4")
	}
}

func TestASnapshotIsResumedInItsMiddleAtAnotherServer(t *testing.T) {
	t.Parallel()
	c := Start(t, 1)
	p := c.Producer(c.Dial(), prices)
	var entries []string
	for n := range 1000 {
		entries = append(entries, strconv.Itoa(n)+"=1")
	}
	set(c, p, strings.Join(entries, " "))
	s := c.Listen(c.Dial(c.AddProxy("first").Addr()), prices, client.ListenOptions{})
	c.Hear(s, 499)
	cursor := c.Next(s).Cursor()
	set(c, p, "-0 1=2 999=2")
	expectAfter(c, c.Dial(c.AddProxy("second").Addr()), prices, cursor, strings.Join(entries[500:999], " ")+" -0 1=2 999=2")
}
