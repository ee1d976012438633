package domains

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/ramify-mq/ramify/client"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestAPeekChoosesItsMessagesAndChangesNothing(t *testing.T) {
	r := start(t, 1)
	r.at = r.DialWith(client.Config{Token: r.Invite("client"), Addrs: []string{r.AddProxy("edge").Addr()}})
	r.refused(r.peekError(orders, client.PeekOptions{}), client.ErrNotFound)
	r.refused(errorOf(r.admin.Queue(r.Ctx, orders)), client.ErrNotFound)

	r.addApp(orders, "tens", client.AppOptions{Filter: "n % 10 == 0"})
	r.Same("an empty queue", r.peek(orders, client.PeekOptions{}), nil)
	const all = 20_000
	r.Put(r.Producer(r.at, orders), 0, all)
	r.drain(orders, "tens", 5)
	r.Await("the app's filter has been applied", func() bool { return r.app(orders, "tens").Lag == all/10-5 })
	before := r.Info(orders)
	for what, c := range map[string]struct {
		options client.PeekOptions
		want    []int
	}{
		"all":             {client.PeekOptions{}, Numbers(0, all)},
		"a window":        {client.PeekOptions{From: client.AtOffset(100), Limit: 15_000}, Numbers(100, 15_100)},
		"from now":        {client.PeekOptions{From: client.Now()}, nil},
		"a late match":    {client.PeekOptions{Filter: "n > 19990", Topic: "odd", Limit: 2}, []int{19_991, 19_993}},
		"an app's":        {client.PeekOptions{App: "tens"}, where(Numbers(50, all), func(n int) bool { return n%10 == 0 })},
		"no dead letters": {client.PeekOptions{App: "tens", Dead: true}, nil},
	} {
		r.Same(what, r.peek(orders, c.options), c.want)
	}
	r.refused(r.peekError(orders, client.PeekOptions{Filter: "n = 1"}), client.ErrBadFilter)
	r.refused(r.peekError(orders, client.PeekOptions{Dead: true}), client.ErrInvalid, "--app")
	r.refused(r.peekError(orders, client.PeekOptions{App: "absent"}), client.ErrNotFound, "no app")
	r.refused(r.peekError(orders, client.PeekOptions{Limit: -1}), client.ErrInvalid)
	after := r.Info(orders)
	// These change with time alone.
	after.Age, after.PutRate = before.Age, before.PutRate
	if !reflect.DeepEqual(after, before) {
		t.Fatalf("the queue was %+v, and is %+v", before, after)
	}
	r.Listen(r.at, "broadcast/news", client.ListenOptions{})
	r.refused(r.peekError("broadcast/news", client.PeekOptions{}), client.ErrInvalid, "broadcast")
	r.refused(r.at.Admin().SeekApp(r.Ctx, orders, "tens", client.Oldest()), client.ErrForbidden)
}

func TestAPeekGoesOnThroughAFailoverAndStopsAtTheEndThatItBeganWith(t *testing.T) {
	r := start(t, 3)
	p := r.Producer(r.at, "jobs")
	for n := range 400 {
		Must(p.PutAsync(r.Ctx, Padded(n, 10_000)))(t)
	}
	r.Check(p.Flush(r.Ctx))
	r.drain("jobs", "", 3)
	var got []int
	for m, err := range r.at.Peek(r.Ctx, "jobs", client.PeekOptions{}) {
		got = append(got, Number(Must(m, err)(t).Message))
		if len(got) == 1 {
			r.Put(p, 400, 410)
			r.failOver("jobs")
		}
	}
	r.Same("the peek", got, Numbers(3, 400))
}

func TestAPeekReadsTheLargestMessageFromDisk(t *testing.T) {
	r := start(t, 1)
	r.apply(client.DomainSettings{Name: "priority", MaxMessageSize: new(64 << 20)})
	large := make([]byte, 64<<20)
	if testing.Short() {
		large = large[:17<<20]
	}
	Must(rand.NewChaCha8([32]byte{}).Read(large))(t)
	want := []client.Message{Numbered(0), {Body: large, Topic: "large"}, Numbered(2)}
	p := r.Producer(r.Dial("tls://"+r.Nodes[0].Addr()), "jobs")
	for _, m := range want {
		Must(p.Put(r.Ctx, m))(t)
	}
	r.restart()
	for m, err := range r.Dial("tls://"+r.Nodes[0].Addr()).Peek(r.Ctx, "jobs", client.PeekOptions{}) {
		r.Check(err)
		if m.Topic != want[0].Topic || !bytes.Equal(m.Body, want[0].Body) {
			t.Fatalf("message %d has the topic %q and %d bytes, or other ones", m.Offset, m.Topic, len(m.Body))
		}
		want = want[1:]
	}
	if len(want) > 0 {
		t.Fatalf("%d messages are missing", len(want))
	}
}
