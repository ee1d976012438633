package streams

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

const users = "stream/users"

// steeredCache is a cache whose loads wait until the test ends them.
type steeredCache struct {
	*client.Cache[string]
	c     *Cluster
	loads chan steeredLoad
}

type steeredLoad struct {
	ctx context.Context
	end chan func() (string, error)
}

func (l steeredLoad) give(value string) { l.end <- func() (string, error) { return value, nil } }

func newSteeredCache(c *Cluster, at *client.Client, queue string) *steeredCache {
	s := &steeredCache{c: c, loads: make(chan steeredLoad)}
	s.Cache = Must(client.NewCache(c.Ctx, at, queue, func(ctx context.Context, _ string) (string, error) {
		l := steeredLoad{ctx, make(chan func() (string, error), 1)}
		s.loads <- l
		return (<-l.end)()
	}, client.CacheOptions{}))(c.T)
	return s
}

// waitingContext tells when a Get has begun to wait.
type waitingContext struct {
	context.Context
	waits atomic.Bool
}

func (w *waitingContext) Done() <-chan struct{} {
	w.waits.Store(true)
	return w.Context.Done()
}

// start calls Get. Its value, error or panic comes as text.
func (s *steeredCache) start(ctx context.Context, key string) <-chan string {
	got := make(chan string, 1)
	go func() {
		defer func() {
			if panicked := recover(); panicked != nil {
				got <- fmt.Sprint("panic: ", panicked)
			}
		}()
		value, err := s.Get(ctx, key)
		if err != nil {
			value = err.Error()
		}
		got <- value
	}()
	return got
}

// miss starts a Get that must load.
func (s *steeredCache) miss(ctx context.Context, key string) (steeredLoad, <-chan string) {
	s.c.T.Helper()
	got := s.start(ctx, key)
	select {
	case l := <-s.loads:
		return l, got
	case value := <-got:
		s.c.T.Fatalf("%s is %q without a load", key, value)
	case <-s.c.Ctx.Done():
		s.c.T.Fatalf("a Get of %s has joined an earlier load", key)
	}
	return steeredLoad{}, nil
}

// join starts a Get, and returns when it waits for a load.
func (s *steeredCache) join(key string) <-chan string {
	ctx := &waitingContext{Context: s.c.Ctx}
	got := s.start(ctx, key)
	s.c.Await("the Get waits", ctx.waits.Load)
	return got
}

func (s *steeredCache) expect(got <-chan string, want string) {
	s.c.T.Helper()
	select {
	case <-s.loads:
		s.c.T.Fatalf("there is a load, where %q was expected", want)
	case value := <-got:
		if !strings.HasPrefix(value, want) {
			s.c.T.Fatalf("got %q, want %q", value, want)
		}
	}
}

func (s *steeredCache) fill(key, value string) {
	s.c.T.Helper()
	l, got := s.miss(s.c.Ctx, key)
	l.give(value)
	s.expect(got, value)
}

func (s *steeredCache) has(key, value string) {
	s.c.T.Helper()
	s.expect(s.start(s.c.Ctx, key), value)
}

func TestCallersShareALoadAndItsFate(t *testing.T) {
	t.Parallel()
	c := Start(t, 1)
	s := newSteeredCache(c, c.Dial(), users)

	impatient, giveUp := context.WithCancel(c.Ctx)
	l, first := s.miss(impatient, "shared")
	second := s.join("shared")
	giveUp()
	s.expect(first, "context canceled")
	c.Check(l.ctx.Err())
	l.give("one")
	s.expect(second, "one")
	s.has("shared", "one")

	impatient, giveUp = context.WithCancel(c.Ctx)
	l, first = s.miss(impatient, "abandoned")
	giveUp()
	s.expect(first, "context canceled")
	<-l.ctx.Done()
	s.fill("abandoned", "new")
	l.give("late")

	for want, end := range map[string]func() (string, error){
		"no such user": func() (string, error) { return "", errors.New("no such user") },
		`panic: the load of "failing" did not return: oops`: func() (string, error) { panic("oops") },
	} {
		l, first = s.miss(c.Ctx, "failing")
		second = s.join("failing")
		l.end <- end
		s.expect(first, want)
		s.expect(second, want)
	}
	s.fill("failing", "mended")

	impatient, giveUp = context.WithTimeout(c.Ctx, 1100*time.Millisecond)
	defer giveUp()
	l, first = s.miss(impatient, "hung")
	second = s.join("hung")
	s.expect(first, "context deadline exceeded")
	s.fill("hung", "afresh")
	l.give("at last")
	s.expect(second, "at last")
	s.has("hung", "afresh")
	s.has("abandoned", "new")
}

func TestAnInvalidationOrAGapDropsValuesAndDetachesLoads(t *testing.T) {
	t.Parallel()
	c := Start(t, 1)
	for _, queue := range []string{users, "state/users"} {
		s, writer := newSteeredCache(c, c.Dial(), queue), newSteeredCache(c, c.Dial(), queue)
		for _, cause := range []struct {
			dropsAll bool
			happen   func()
		}{
			{false, func() { c.Check(errors.Join(writer.Invalidate(c.Ctx, "kept"), writer.Invalidate(c.Ctx, "loading"))) }},
			{true, func() { c.Check(writer.Invalidate(c.Ctx, "")) }},
			{true, func() {
				c.Check(c.Admin.Purge(c.Ctx, queue, client.PurgeOptions{}))
				c.Await("the cache is empty and live", func() bool { return s.Len() == 0 && s.Live() })
				// Once this is applied, the cache has also heard all there is to hear of the lapse.
				c.Check(writer.Invalidate(c.Ctx, "none"))
			}},
		} {
			c.Check(writer.Invalidate(c.Ctx, ""))
			s.fill("kept", "old")
			s.fill("bystander", "old")
			l, got := s.miss(c.Ctx, "loading")
			cause.happen()
			s.fill("loading", "new")
			l.give("old")
			s.expect(got, "old")
			s.has("loading", "new")
			s.fill("kept", "new")
			if cause.dropsAll {
				s.fill("bystander", "new")
			} else {
				s.has("bystander", "old")
			}
		}
	}
}

func TestACacheIsBypassedWhileItIsCutOffAndThenKeepsWhatIsStillRight(t *testing.T) {
	t.Parallel()
	c := Start(t, 1)
	edge := c.AddProxy("edge")
	s, writer := newSteeredCache(c, c.Dial(edge.Addr()), users), newSteeredCache(c, c.Dial(), users)
	s.fill("same", "kept")
	s.fill("changed", "old")
	l, got := s.miss(c.Ctx, "loading")
	edge.Close()
	c.Check(writer.Invalidate(c.Ctx, "changed"))
	s.fill("same", "bypassed")
	s.fill("changed", "bypassed")
	edge.Start()
	c.Await("the cache is live again", s.Live)
	s.has("same", "kept")
	s.fill("changed", "new")
	l.give("from before the lapse")
	s.expect(got, "from before the lapse")
	s.fill("loading", "new")

	c.Check(c.Admin.RemoveQueue(c.Ctx, users))
	c.Await("the cache has ended", func() bool { return errors.Is(s.Err(), client.ErrNotFound) && s.Len() == 0 })
	s.fill("same", "loaded")
	s.fill("same", "loaded again")
	if err := s.Invalidate(c.Ctx, "same"); !errors.Is(err, client.ErrNotFound) {
		t.Errorf("a cache whose queue was removed invalidates with %v", err)
	}
}

func TestAFailedInvalidateDoesNotFailTheNext(t *testing.T) {
	t.Parallel()
	c := Start(t, 1)
	s := newSteeredCache(c, c.Dial(), users)
	ended, end := context.WithCancel(c.Ctx)
	end()
	if s.Invalidate(ended, "7") == nil || !errors.Is(s.Invalidate(c.Ctx, strings.Repeat("k", 2000)), client.ErrTooLarge) {
		t.Error("an invalidation that cannot be put has succeeded")
	}
	c.Check(s.Invalidate(c.Ctx, "7"))
}

func TestInvalidatingLeavesTheEntriesOfAStateQueueAlone(t *testing.T) {
	t.Parallel()
	c := Start(t, 1)
	at := c.Dial()
	set(c, c.Producer(at, prices), "tea=3")
	table := Must(at.Table(c.Ctx, prices, client.ListenOptions{Coherent: true}))(t)
	c.Check(newSteeredCache(c, at, prices).Invalidate(c.Ctx, "tea"))
	same(c, contents(table), "tea=3")
}

func TestACacheKeepsToItsLimits(t *testing.T) {
	t.Parallel()
	c := Start(t, 1)
	var loads atomic.Int64
	load := func(context.Context, string) (int64, error) { return loads.Add(1), nil }
	small := Must(client.NewCache(c.Ctx, c.Dial(), users, load, client.CacheOptions{MaxEntries: 10}))(t)
	for n := range 1000 {
		Must(small.Get(c.Ctx, strconv.Itoa(n)))(t)
	}
	c.Await("values have made room", func() bool { return small.Len() <= 10 })
	brief := Must(client.NewCache(c.Ctx, c.Dial(), users, load, client.CacheOptions{MaxAge: 50 * time.Millisecond}))(t)
	first := Must(brief.Get(c.Ctx, "7"))(t)
	c.Await("the value is too old", func() bool { return Must(brief.Get(c.Ctx, "7"))(t) != first })
}

func TestFollowingNeedsTheRightToGetAndInvalidatingTheRightToPut(t *testing.T) {
	t.Parallel()
	c := Start(t, 1)
	dial := func(invitation client.Invitation) *client.Client {
		invitation.Role = "client"
		return c.DialWith(client.Config{Token: Must(c.Admin.Invite(c.Ctx, invitation))(t)})
	}
	writer, reader := dial(client.Invitation{Put: []string{"stream", "state"}}), dial(client.Invitation{Get: []string{"stream"}})
	s := newSteeredCache(c, reader, users)
	_, listening := writer.Listen(c.Ctx, users, client.ListenOptions{Coherent: true})
	_, copying := writer.Table(c.Ctx, prices, client.ListenOptions{})
	_, caching := client.NewCache(c.Ctx, writer, users, func(context.Context, string) (int, error) { return 0, nil }, client.CacheOptions{})
	for i, err := range []error{listening, copying, caching, s.Invalidate(c.Ctx, "7")} {
		if !errors.Is(err, client.ErrForbidden) {
			t.Errorf("call %d: %v", i, err)
		}
	}
	s.fill("7", "old")
	p := c.Producer(writer, users)
	set(c, p, "7=changed")
	c.Check(p.WaitApplied(c.Ctx))
	s.fill("7", "new")
}
