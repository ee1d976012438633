package console_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/test/support/testcluster"
)

func BenchmarkAPageOf10000Queues(b *testing.B) {
	c := testcluster.Start(b, 1)
	maker := c.Dial()
	var making sync.WaitGroup
	for tenant := range 100 {
		making.Go(func() {
			for i := range 100 {
				producer, err := maker.Producer(c.Ctx, fmt.Sprintf("tenant-%02d.jobs-%02d", tenant, i), client.ProducerOptions{})
				if err != nil {
					b.Error(err)
					return
				}
				producer.Close()
			}
		})
	}
	making.Wait()
	for name, search := range map[string]client.QueueSearch{"last": {Skip: 9950, Limit: 50}, "search": {Text: "jobs-42", Limit: 50}} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if page := testcluster.Must(c.Admin.SearchQueues(c.Ctx, search))(b); len(page.Queues) != 50 {
					b.Fatalf("the page has %d of %d queues", len(page.Queues), page.Matches)
				}
			}
		})
	}
}
