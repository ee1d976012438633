package httpdoor_test

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/budget"
	httpdoor "github.com/ramify-mq/ramify/server/door/http"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

const mib = 1 << 20

// The budget is not run, so that the test says when a review comes.
func aStalledStreamMakesRoom(t *testing.T, d door) {
	const queue, size = "broadcast/room", 12 * mib
	memory := budget.New(16 * mib)
	d = d.within(memory, func(l *httpdoor.Limits) { l.WriteStall = time.Hour })
	stalled := d.raw("GET", queue+"/events?topic=stalled", "Accept: */*", "")
	Must(stalled.Read(make([]byte, 1)))(t)
	reader, producer := d.events(queue+"/events?topic=reader"), d.Producer(d.Dial(), queue)
	// The reader's message is behind the other on their link.
	putToBoth := func(size int) {
		Must(producer.Put(d.Ctx, client.Message{Topic: "stalled", Body: []byte(strings.Repeat("x", size))}))(t)
		Must(producer.Put(d.Ctx, client.Message{Topic: "reader", Body: []byte("x")}))(t)
		if m, data := reader.next(); m.Body != "x" {
			t.Fatalf("the reader got %s", data)
		}
	}
	expect := func(what string, mebibytes int64) {
		d.Await(what, func() bool { return memory.Total()/mib == mebibytes })
	}
	putToBoth(size)
	putToBoth(2 * mib)
	expect("both messages are charged", 14)
	memory.Review()
	memory.Review()
	putToBoth(mib)
	expect("all but the one that is being written have become a gap", 12)
	d.Await("the stream is evicted", func() bool {
		memory.Admits(budget.DoorsOut, size)
		memory.Review()
		return memory.Evictions() == 1
	})
	d.Await("all is given back", func() bool { return memory.Total() == 0 })
	if read, _ := io.Copy(io.Discard, stalled); read >= size {
		t.Errorf("the evicted stream went on for %d bytes", read)
	}
	putToBoth(1)
}

func aLeaseKeepsNoMessage(t *testing.T, d door) {
	const queue = "priority/leased"
	memory, body := budget.New(mib), strings.Repeat("x", 2*mib)
	d.put(queue, body, body)
	d = d.within(memory, func(*httpdoor.Limits) {})
	held := append(d.get(queue, "", body), d.get(queue, "", body)...)
	d.Await("only the leases are charged", func() bool { return memory.Total() == memory.Used(budget.Leases) && memory.Total() > 0 })
	d.settle("", queue, verdict("ack", held...))
	if memory.Total() != 0 || d.app(queue).Lag != 0 {
		t.Errorf("%d bytes and %d messages are left", memory.Total(), d.app(queue).Lag)
	}
}
