package streams

import (
	"errors"
	"iter"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/client"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

const prices = "state/prices"

// set puts changes that are written as in "tea=3 -milk", where the second is a delete.
func set(c *Cluster, p *client.Producer, changes string) {
	c.T.Helper()
	for change := range strings.FieldsSeq(changes) {
		change, deletes := strings.CutPrefix(change, "-")
		key, body, _ := strings.Cut(change, "=")
		Must(p.PutAsync(c.Ctx, client.Message{Key: key, Body: []byte(body), Delete: deletes}))(c.T)
	}
	c.Check(p.Flush(c.Ctx))
}

// spell writes a message as set reads it.
func spell(m client.Message) string {
	if m.Delete {
		return "-" + m.Key
	}
	return m.Key + "=" + string(m.Body)
}

func contents(table *client.Table) (all []string) {
	for m := range table.All() {
		all = append(all, spell(m))
	}
	return all
}

func take(c *Cluster, changes iter.Seq2[client.Message, error], count int) (taken []string) {
	for m, err := range changes {
		taken = append(taken, spell(Must(m, err)(c.T)))
		if len(taken) == count {
			break
		}
	}
	return taken
}

func same(c *Cluster, got []string, want string) {
	c.T.Helper()
	if joined := strings.Join(got, " "); joined != want {
		c.T.Fatalf("got %.300q, want %.300q", joined, want)
	}
}

func TestATableIsWholeAtOnceAndFollowsItsQueue(t *testing.T) {
	t.Parallel()
	c := Start(t, 1)
	at := c.Dial(c.AddProxy("edge").Addr())
	p := c.Producer(c.Dial(), prices)
	set(c, p, "tea=1 milk=1 rum=1 tea=2 -rum salt=1")
	table := Must(at.Table(c.Ctx, prices, client.ListenOptions{Filter: `$key != "salt"`, Coherent: true}))(t)
	same(c, contents(table), "milk=1 tea=2")

	// Nobody reads these changes while they are made.
	changes := table.Changes(c.Ctx)
	for n := range 50 {
		set(c, p, "tea="+strconv.Itoa(n))
		c.Check(p.WaitApplied(c.Ctx))
		live := table.Live()
		if m, _ := table.Get("", "tea"); live && Number(m) != n {
			t.Fatalf("the wait for %d has returned, and the table is live with %s", n, m.Body)
		}
	}
	set(c, p, "-milk -unknown salt=2 rum=2")
	c.Await("the table has the last change", func() bool { return slices.Contains(contents(table), "rum=2") })
	c.Check(table.Close())
	same(c, take(c, changes, -1), "tea=49 -milk rum=2")
	if table.Live() || !errors.Is(table.Err(), client.ErrClosed) || table.Len() != 2 {
		t.Errorf("a closed table has %d entries and the error %v, or is live", table.Len(), table.Err())
	}
}

func TestATableShowsItsOldContentsUntilTheSnapshotAfterAGapIsWhole(t *testing.T) {
	t.Parallel()
	const more = 5000
	c := Start(t, 1)
	edge := c.AddProxy("edge")
	p := c.Producer(c.Dial(), prices)
	set(c, p, "milk=1 rum=1 tea=1")
	table := Must(c.Dial(edge.Addr()).Table(c.Ctx, prices, client.ListenOptions{BufferBytes: 4096}))(t)
	changes := table.Changes(c.Ctx)
	edge.Close()
	c.Await("the table is cut off", func() bool { return !table.Live() })
	c.Check(c.Admin.Purge(c.Ctx, prices, client.PurgeOptions{}))
	set(c, p, "rum=1 tea=2")
	for n := range more {
		Must(p.PutAsync(c.Ctx, client.Message{Key: strconv.Itoa(n)}))(t)
	}
	c.Check(p.Flush(c.Ctx))
	edge.Start()
	c.Await("the table is live again", func() bool {
		live, size := table.Live(), table.Len()
		if size != more+2 && (live || size != 3) {
			t.Fatalf("the table has %d entries, and Live is %v", size, live)
		}
		return live
	})
	same(c, slices.DeleteFunc(take(c, changes, more+2), func(change string) bool { return strings.HasSuffix(change, "=") }), "-milk tea=2")

	c.Check(c.Admin.RemoveQueue(c.Ctx, prices))
	for _, err := range table.Changes(c.Ctx) {
		if !errors.Is(err, client.ErrNotFound) || table.Live() || table.Len() != more+2 {
			t.Errorf("a table whose queue was removed has %d entries and the error %v, or is live", table.Len(), err)
		}
	}
}

func TestWhatAStateQueueOrATableCannotDoIsRefusedWithItsCause(t *testing.T) {
	t.Parallel()
	c := Start(t, 1)
	at := c.Dial()
	table := func(queue string, options client.ListenOptions) error {
		_, err := at.Table(c.Ctx, queue, options)
		return err
	}
	_, nameless := c.Producer(at, prices).Put(c.Ctx, client.Message{Body: []byte("3")})
	for cause, err := range map[string]error{
		"neither a topic nor a key": nameless,
		"$key":                      table(prices, client.ListenOptions{Filter: "price > 3"}),
		"leave out From":            table(prices, client.ListenOptions{From: client.Now()}),
		"only a state queue":        table(news, client.ListenOptions{}),
	} {
		if !errors.Is(err, client.ErrRefused) || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}
