package domains

import (
	"errors"
	"fmt"
	"testing"

	"github.com/ramify-mq/ramify/client"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// try puts a message, and leaves no failure for the next Flush to report.
func (r *rig) try(p *client.Producer, m client.Message) error {
	_, err := p.Put(r.Ctx, m)
	_ = p.Flush(r.Ctx)
	return err
}

// fill puts messages of about 1,000 bytes until one is refused, and returns how many were stored.
func (r *rig) fill(p *client.Producer, first int) (stored int, refusal error) {
	for ; stored < 1000; stored++ {
		if err := r.try(p, Padded(first+stored, 980)); err != nil {
			return stored, err
		}
	}
	return stored, nil
}

func TestAFullQueueNamesItsLimitAndItsAppAndTakesPutsOnceDrained(t *testing.T) {
	r := start(t, 3)
	limits := map[string]client.DomainSettings{
		"--max-messages": {Name: "counted", Mode: client.Fanout, MaxMessages: new(int64(10))},
		"--max-bytes":    {Name: "weighed", Mode: client.Fanout, MaxBytes: new(int64(10_500))},
	}
	producers := map[string]*client.Producer{}
	for flag, settings := range limits {
		settings.Apps = []string{"quick", "slow"}
		queue := r.apply(settings).Name + "/q"
		producers[flag] = r.Producer(r.at, queue)
		if stored, _ := r.fill(producers[flag], 0); stored != 10 {
			t.Fatalf("%s let %d messages in", flag, stored)
		}
		r.drain(queue, "quick", 10)
	}
	r.failOver("counted/q")
	for flag, settings := range limits {
		p, queue := producers[flag], settings.Name+"/q"
		r.refused(r.try(p, Padded(999, 980)), client.ErrQueueFull, queue, flag, "app slow")
		r.Same("before the refusal", r.drain(queue, "slow", 4), Numbers(0, 4))
		if stored, _ := r.fill(p, 10); stored != 4 {
			t.Fatalf("%s let %d messages in after 4 were acked", flag, stored)
		}
		r.apply(client.DomainSettings{Name: settings.Name, MaxMessages: new(int64(0)), MaxBytes: new(int64(0))})
		r.Put(p, 14, 100)
		r.Same("all that was stored", r.drain(queue, "slow", 96), Numbers(4, 100))
	}
}

func TestABurstFillsAQueueExactlyAndALowerLimitDropsNothing(t *testing.T) {
	r := start(t, 1)
	r.apply(client.DomainSettings{Name: "priority", MaxMessages: new(int64(777))})
	p := r.Producer(r.at, "q")
	for n := range 2000 {
		Must(p.PutAsync(r.Ctx, Numbered(n)))(t)
	}
	r.refused(p.Flush(r.Ctx), client.ErrQueueFull, "777")
	r.apply(client.DomainSettings{Name: "priority", MaxMessages: new(int64(5))})
	r.restart()
	r.Same("what is kept", r.peek("q", client.PeekOptions{}), Numbers(0, 777))
	r.drain("q", "", 772)
	r.refused(r.try(p, Numbered(999)), client.ErrQueueFull)
	r.Check(r.admin.Purge(r.Ctx, "q", client.PurgeOptions{}))
	r.Put(p, 0, 5)
}

func TestADomainHasNoMoreQueuesThanItMayAndReplyQueuesDoNotCount(t *testing.T) {
	r := start(t, 1)
	r.apply(client.DomainSettings{Name: "priority", MaxQueues: new(2)})
	r.Put(r.Producer(r.at, "one"), 0, 1)
	worker := r.Consumer(r.at, "two", client.ConsumerOptions{})
	r.restart()
	r.refused(errorOf(r.at.Producer(r.Ctx, "three", client.ProducerOptions{})), client.ErrRefused, "priority/three", "--max-queues")
	r.Put(r.Producer(r.Dial(), "one"), 1, 2)

	answered := make(chan error)
	go func() { answered <- errorOf(r.at.Request(r.Ctx, "two", Numbered(1))) }()
	r.Check(r.Take(worker, 1)[0].Reply(r.Ctx, Numbered(2)))
	r.Check(<-answered)

	r.Check(r.admin.RemoveQueue(r.Ctx, "one"))
	r.Put(r.Producer(r.at, "three"), 0, 1)
}

func TestADomainsBytesAreSummedOverItsPartitions(t *testing.T) {
	r := start(t, 3)
	r.apply(client.DomainSettings{Name: "d", Mode: client.Priority, MaxDomainBytes: new(int64(35_000))})
	var producers []*client.Producer
	for i := range 4 {
		producers = append(producers, r.Producer(r.at, fmt.Sprint("d/", i)))
	}
	if r.Info("d/0").Partition == r.Info("d/1").Partition {
		t.Fatal("the queues share a partition")
	}
	for _, p := range producers {
		Must(p.Put(r.Ctx, Padded(0, 10_000)))(t)
	}
	var refusal error
	full := func() bool {
		refusal = r.try(producers[0], Numbered(1))
		return refusal != nil
	}
	r.Await("the domain is full", full)
	r.refused(refusal, client.ErrQueueFull, "domain d is full", "--max-domain-bytes")
	r.refused(r.try(r.Producer(r.at, "d/empty"), Numbered(0)), client.ErrQueueFull, "KiB): consume")
	r.Put(r.Producer(r.at, "priority/other"), 0, 1)

	r.apply(client.DomainSettings{Name: "d", MaxDomainBytes: new(int64(1 << 20))})
	r.Put(producers[1], 1, 2)
	r.apply(client.DomainSettings{Name: "d", MaxDomainBytes: new(int64(35_000))})
	r.refused(r.try(producers[1], Numbered(2)), client.ErrQueueFull)

	r.failOver("d/0")
	r.Await("the next primary knows that it is full", full)
	r.refused(refusal, client.ErrQueueFull, "domain d is full")
	for _, queue := range []string{"d/1", "d/2", "d/3"} {
		r.drain(queue, "", 1)
	}
	r.Await("the drained domain takes puts", func() bool { return !full() })
}

func TestTheLargestMessageChangesUnderRunningProducers(t *testing.T) {
	r := start(t, 3)
	for _, mode := range []client.Mode{client.Priority, client.Broadcast} {
		queue := string(mode) + "/q"
		p := r.Producer(r.at, queue)
		put := func(bytes int) error { return r.try(p, client.Message{Body: make([]byte, bytes)}) }
		r.Check(put(2000))
		r.apply(client.DomainSettings{Name: string(mode), MaxMessageSize: new(1024)})
		r.refused(put(1025), client.ErrTooLarge, "1 KiB")
		r.Check(put(1024))
		r.apply(client.DomainSettings{Name: string(mode), MaxMessageSize: new(4096)})
		// The client refuses by itself until the news has come down its channel.
		r.Await("the producer may put more", func() bool { return !errors.Is(put(4096), client.ErrTooLarge) })
		r.refused(put(4097), client.ErrTooLarge, "4 KiB")
	}
	r.apply(client.DomainSettings{Name: "priority", MaxMessageSize: new(1)})
	if d := r.Take(r.Consumer(r.at, "q", client.ConsumerOptions{}), 3); len(d[0].Body) != 2000 || len(d[2].Body) != 4096 {
		t.Fatalf("messages stored under a higher limit came with %d and %d bytes", len(d[0].Body), len(d[2].Body))
	}
}
