package domains

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/client"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// bothModes runs a test on a stream, and on a state queue.
func bothModes(t *testing.T, test func(r *rig, queue string)) {
	t.Parallel()
	for _, mode := range []string{"stream", "state"} {
		t.Run(mode, func(t *testing.T) { test(start(t, 1), mode+"/q") })
	}
}

// putEntries gives each message a key of its own.
func (r *rig) putEntries(queue string, first, end, padding int) {
	r.T.Helper()
	p := r.Producer(r.at, queue)
	for _, n := range Numbers(first, end) {
		m := Padded(n, padding)
		m.Key = strconv.Itoa(n)
		Must(p.PutAsync(r.Ctx, m))(r.T)
	}
	r.Check(p.Close())
}

func (r *rig) endsWith(s *client.Subscriber, cause error) {
	r.T.Helper()
	for _, err := range s.Messages(r.Ctx) {
		if errors.Is(err, cause) {
			return
		}
		r.Check(err)
	}
	r.T.Fatalf("the subscriber ended without %q", cause)
}

// named is a client of the proxy.
func (r *rig) named(name string) *client.Client {
	return r.DialWith(client.Config{Token: r.Token, Addrs: []string{r.proxy}, Name: name})
}

func (r *rig) awaitWhy(queue, cause, says string) {
	r.T.Helper()
	r.Await("why says "+says, func() bool {
		return slices.ContainsFunc(Must(r.admin.Why(r.Ctx, queue))(r.T).Causes, func(c client.Cause) bool {
			return c.Cause == cause && strings.Contains(c.Detail, says)
		})
	})
}

func TestAnOperatorSeesKicksAndRemovesSubscribers(t *testing.T) {
	bothModes(t, func(r *rig, queue string) {
		r.putEntries(queue, 0, 5, 0)
		kicked := r.Listen(r.named("first"), queue, client.ListenOptions{From: client.Oldest()})
		other := r.Listen(r.named("second"), queue, client.ListenOptions{From: client.Oldest(), Filter: "$key != \"x\""})
		r.Same("what a subscriber gets", r.Hear(kicked, 5), Numbers(0, 5))
		r.Same("what another gets", r.Hear(other, 5), Numbers(0, 5))
		r.Same("a peek", r.peek(queue, client.PeekOptions{From: client.AtOffset(2)}), Numbers(2, 5))
		r.Await("both are counted", func() bool { return r.Info(queue).Consumers == 2 })
		if info := r.Info(queue); info.Messages != 5 || info.NextOffset != 5 || len(info.Apps) != 0 {
			r.T.Errorf("the queue is %+v", info)
		}
		if why := Must(r.admin.Why(r.Ctx, queue))(r.T); len(why.Causes)+len(why.Apps) > 0 {
			r.T.Errorf("nothing waits, and why says %+v", why)
		}
		tree := Must(r.admin.Tree(r.Ctx, queue))(r.T)
		if cache := tree.Children[0].Cache; cache.Bytes == 0 || cache.Misses == 0 || cache.Hits == 0 {
			r.T.Errorf("after two subscribers have read the same, the proxy's cache is %+v", cache)
		}
		listed := tree.Consumers()
		if len(listed) != 2 || listed[0].Client != "first" || listed[0].Via != "proxy" || listed[1].Filter == "" {
			r.T.Fatalf("the subscribers are %+v", listed)
		}
		r.Check(r.admin.Kick(r.Ctx, listed[0].ID))
		r.endsWith(kicked, client.ErrKicked)
		r.Check(r.admin.RemoveQueue(r.Ctx, queue))
		r.endsWith(other, client.ErrNotFound)
	})
}

func TestAPurgeEmptiesAStreamOrStateAndGivesSubscribersAGap(t *testing.T) {
	bothModes(t, func(r *rig, queue string) {
		r.putEntries(queue, 0, 3, 0)
		s := r.Listen(r.at, queue, client.ListenOptions{From: client.Oldest()})
		r.Hear(s, 3)
		r.Check(r.admin.Purge(r.Ctx, queue, client.PurgeOptions{}))
		if info := r.Info(queue); info.Messages+info.Entries != 0 || len(r.peek(queue, client.PeekOptions{})) > 0 {
			r.T.Errorf("after a purge the queue is %+v", info)
		}
		if e := r.Next(s); e.Gap == nil {
			r.T.Errorf("after a purge the subscriber got %+v", e)
		}
		r.putEntries(queue, 3, 5, 0)
		r.Same("what is put afterwards", r.Hear(s, 2), Numbers(3, 5))
	})
}

func TestAStateQueueCountsAndShowsOnlyTheNewestOfEachEntry(t *testing.T) {
	const queue = "state/q"
	r := start(t, 1)
	r.apply(client.DomainSettings{Name: "state", MaxMessages: new(int64(3))})
	r.putEntries(queue, 0, 3, 0)
	r.putEntries(queue, 0, 1, 0)
	if info := r.Info(queue); info.Entries != 3 || info.NextOffset != 4 {
		t.Errorf("the queue is %+v", info)
	}
	r.Same("a peek", r.peek(queue, client.PeekOptions{}), []int{1, 2, 0})
	r.awaitWhy(queue, client.CauseFull, "3 entries")
}

func TestAStreamOrStateRefusesAllThatNeedsAnApp(t *testing.T) {
	bothModes(t, func(r *rig, queue string) {
		r.putEntries(queue, 0, 1, 0)
		for _, err := range []error{
			errorOf(r.admin.AddApp(r.Ctx, queue, "a", client.AppOptions{})),
			r.admin.SeekApp(r.Ctx, queue, "a", client.Oldest()),
			r.admin.RemoveApp(r.Ctx, queue, "a"),
			r.admin.Redrive(r.Ctx, queue, ""),
			r.admin.Purge(r.Ctx, queue, client.PurgeOptions{Dead: true}),
			r.admin.Purge(r.Ctx, queue, client.PurgeOptions{App: "a"}),
			r.peekError(queue, client.PeekOptions{Dead: true}),
			r.peekError(queue, client.PeekOptions{App: "a"}),
		} {
			r.refused(err, client.ErrInvalid, "no apps and no dead letters")
		}
	})
}

func TestWhyNamesWhoDelaysWritersAndWhoIsBehind(t *testing.T) {
	const queue = "stream/q"
	r := start(t, 1)
	stalled := r.Listen(r.named("stalled"), queue, client.ListenOptions{Coherent: true})
	r.Await("it is live", stalled.Live)
	r.putEntries(queue, 0, 1, 0)
	r.awaitWhy(queue, client.CauseDelaysWriters, "subscriber stalled (via proxy) has not applied them, so writers had to wait")
	if tree := Must(r.admin.Tree(r.Ctx, queue))(t); len(tree.Delays) > 0 {
		t.Errorf("the proxy is blamed for its subscriber: %+v", tree.Delays)
	}
	r.putEntries(queue, 1, 40, 512<<10)
	r.awaitWhy(queue, client.CauseBehind, "has not taken what it was already sent")
}
