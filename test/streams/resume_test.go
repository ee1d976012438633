package streams

import (
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/ramify-mq/ramify/client"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

const news = "stream/news"

func multiplesOf(step, first, end int) (numbers []int) {
	for n := first; n < end; n++ {
		if n%step == 0 {
			numbers = append(numbers, n)
		}
	}
	return numbers
}

func TestASubscriberResumesThroughAnotherProxyAndAnotherPrimary(t *testing.T) {
	t.Parallel()
	c := Start(t, 3)
	first := c.AddProxy("first")
	second := c.AddProxy("second", c.AddProxy("inner").Addr())
	at := c.Dial(first.Addr(), second.Addr())
	p := c.Producer(c.Dial(), news)
	c.Put(p, 0, 10)
	all := c.Listen(at, news, client.ListenOptions{})
	tens := c.Listen(at, news, client.ListenOptions{Filter: "n % 10 == 0"})
	if !all.Live() || !tens.Live() {
		t.Error("a subscriber that starts now is not live")
	}
	c.Put(p, 10, 1000)
	first.Close()
	c.Put(p, 1000, 2000)
	primary, _ := c.Primary(news)
	primary.Close()
	c.Put(p, 2000, 3000)
	c.Same("all", c.Hear(all, 2990), Numbers(10, 3000))
	c.Same("tens", c.Hear(tens, 299), multiplesOf(10, 10, 3000))
	c.Await("the subscriber is live again", all.Live)
}

func TestACursorResumesExactlyAfterItsMessage(t *testing.T) {
	t.Parallel()
	c := Start(t, 1)
	at := c.Dial(c.AddProxy("edge").Addr())
	p := c.Producer(at, news)
	c.Put(p, 0, 10_000)
	s := c.Listen(at, news, client.ListenOptions{From: client.Oldest()})
	c.Same("the start", c.Hear(s, 4999), Numbers(0, 4999))
	e := c.Next(s)
	if e.Offset != 4999 || e.Cursor() != s.Cursor() {
		t.Errorf("offset %d has the cursor %s, and its subscriber %s", e.Offset, e.Cursor(), s.Cursor())
	}
	for _, saved := range []string{e.Cursor(), e.Cursor() + "\n", "\uFEFF" + e.Cursor() + "\r\n"} {
		c.Same("the rest", c.Hear(c.Listen(c.Dial(), news, client.ListenOptions{From: client.After(saved)}), 5000), Numbers(5000, 10_000))
	}
	c.Same("from an offset", c.Hear(c.Listen(at, news, client.ListenOptions{From: client.AtOffset(9990)}), 10), Numbers(9990, 10_000))
	c.Same("from a time", c.Hear(c.Listen(at, news, client.ListenOptions{From: client.Ago(Patience)}), 10), Numbers(0, 10))

	for queue, refused := range map[string]struct {
		from  client.Position
		cause string
	}{
		news:           {client.After(e.Cursor()[:len(e.Cursor())-1]), "damaged"},
		"stream/empty": {client.After(""), "damaged"},
		"stream/other": {client.After(e.Cursor()), "another queue"},
		"stream/short": {client.AtOffset(1), "no offset 1 yet"},
	} {
		if _, err := at.Listen(c.Ctx, queue, client.ListenOptions{From: refused.from}); !errors.Is(err, client.ErrInvalid) || !strings.Contains(err.Error(), refused.cause) {
			t.Errorf("listening to %s from %s: %v, want %q", queue, refused.from, err, refused.cause)
		}
	}
}

func TestACursorAdvancesThroughWhatItsFilterLeavesOut(t *testing.T) {
	t.Parallel()
	c := Start(t, 1)
	at := c.Dial(c.AddProxy("edge").Addr())
	s := c.Listen(at, news, client.ListenOptions{Filter: "n < 0"})
	all := c.Listen(c.Dial(), news, client.ListenOptions{})
	c.Put(c.Producer(at, news), 0, 100)
	c.Hear(all, 100)
	c.Await("the cursor reaches the head", func() bool { return s.Cursor() == all.Cursor() })
}

func TestASlowSubscriberLosesNothingAndHoldsNobodyUp(t *testing.T) {
	t.Parallel()
	const count = 6000
	c := Start(t, 1)
	at := c.Dial(c.AddProxy("edge").Addr())
	options := client.ListenOptions{BufferBytes: 1 << 20}
	slow, alone := c.Listen(at, news, options), c.Listen(at, news, client.ListenOptions{Filter: "n >= 0"})
	fast := []*client.Subscriber{c.Listen(at, news, options), c.Listen(at, news, options)}
	p := c.Producer(at, news)
	var hearing sync.WaitGroup
	for _, s := range fast {
		hearing.Go(func() { c.Same("a fast subscriber", c.Hear(s, count), Numbers(0, count)) })
	}
	// It waits for its first message at the head, and so joins the others' feed before it stalls.
	hearing.Go(func() { c.Same("the first message", c.Hear(slow, 1), Numbers(0, 1)) })
	for n := range count {
		Must(p.PutAsync(c.Ctx, Padded(n, 2000)))(t)
	}
	c.Check(p.Flush(c.Ctx))
	hearing.Wait()
	c.Same("the slow one", c.Hear(slow, count-1), Numbers(1, count))
	c.Same("the one that was alone", c.Hear(alone, count), Numbers(0, count))
}
