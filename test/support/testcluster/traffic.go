package testcluster

import (
	"slices"
	"strconv"
	"strings"

	"github.com/ramify-mq/ramify/client"
)

// Numbered is the message with a number as its body and as the property n, and the topic "even" or "odd".
func Numbered(n int) client.Message {
	return client.Message{Body: []byte(strconv.Itoa(n)), Topic: []string{"even", "odd"}[n%2], Props: client.Props{"n": n}}
}

// Padded is a Numbered message with so many spaces after its number.
func Padded(n, spaces int) client.Message {
	m := Numbered(n)
	m.Body = append(m.Body, strings.Repeat(" ", spaces)...)
	return m
}

// Number reads the number of a Numbered or Padded message.
func Number(m client.Message) int {
	n, err := strconv.Atoi(strings.TrimSpace(string(m.Body)))
	if err != nil {
		return -1
	}
	return n
}

// Numbers lists from first up to, and without, end.
func Numbers(first, end int) (numbers []int) {
	for n := first; n < end; n++ {
		numbers = append(numbers, n)
	}
	return numbers
}

// Producer opens a producer.
func (c *Cluster) Producer(at *client.Client, queue string) *client.Producer {
	c.T.Helper()
	return Must(at.Producer(c.Ctx, queue, client.ProducerOptions{}))(c.T)
}

// Consumer opens a consumer.
func (c *Cluster) Consumer(at *client.Client, queue string, options client.ConsumerOptions) *client.Consumer {
	c.T.Helper()
	return Must(at.Consumer(c.Ctx, queue, options))(c.T)
}

// Listen opens a subscriber.
func (c *Cluster) Listen(at *client.Client, queue string, options client.ListenOptions) *client.Subscriber {
	c.T.Helper()
	return Must(at.Listen(c.Ctx, queue, options))(c.T)
}

// Put stores the Numbered messages from first up to end.
func (c *Cluster) Put(p *client.Producer, first, end int) {
	c.T.Helper()
	for n := first; n < end; n++ {
		Must(p.PutAsync(c.Ctx, Numbered(n)))(c.T)
	}
	c.Check(p.Flush(c.Ctx))
}

// Check fails the test if there is an error.
func (c *Cluster) Check(err error) {
	c.T.Helper()
	if err != nil {
		c.T.Fatal(err)
	}
}

// Take returns a consumer's next deliveries, unsettled.
func (c *Cluster) Take(s *client.Consumer, count int) (taken []*client.Delivery) {
	c.T.Helper()
	c.each(s, count, func(d *client.Delivery) { taken = append(taken, d) })
	return taken
}

// Drain acks a consumer's next deliveries, and returns their numbers.
func (c *Cluster) Drain(s *client.Consumer, count int) (numbers []int) {
	c.T.Helper()
	c.each(s, count, func(d *client.Delivery) {
		numbers = append(numbers, Number(d.Message))
		d.Ack()
	})
	return numbers
}

func (c *Cluster) each(s *client.Consumer, count int, use func(*client.Delivery)) {
	c.T.Helper()
	if count == 0 {
		return
	}
	got := 0
	for d, err := range s.Messages(c.Ctx) {
		if err != nil {
			c.T.Fatalf("after %d of %d messages: %v", got, count, err)
		}
		use(d)
		got++
		if got == count {
			return
		}
	}
	c.T.Fatalf("the consumer ended after %d of %d messages", got, count)
}

// Next returns a subscriber's next message or gap.
func (c *Cluster) Next(s *client.Subscriber) *client.Event {
	c.T.Helper()
	for event, err := range s.Messages(c.Ctx) {
		return Must(event, err)(c.T)
	}
	c.T.Fatal("the subscriber has ended")
	return nil
}

// Hear returns the numbers of a subscriber's next messages. A gap fails the test.
func (c *Cluster) Hear(s *client.Subscriber, count int) (numbers []int) {
	c.T.Helper()
	for range count {
		event := c.Next(s)
		if event.Gap != nil {
			c.T.Fatalf("a gap after %d of %d messages: %s", len(numbers), count, event.Gap.Reason)
		}
		numbers = append(numbers, Number(event.Message))
	}
	return numbers
}

// Same fails the test unless two lists of numbers are equal.
func (c *Cluster) Same(what string, got, want []int) {
	c.T.Helper()
	if slices.Equal(got, want) {
		return
	}
	at := 0
	for at < min(len(got), len(want)) && got[at] == want[at] {
		at++
	}
	c.T.Fatalf("%s: got %d numbers, want %d; from position %d got %v, want %v",
		what, len(got), len(want), at, got[at:min(len(got), at+10)], want[at:min(len(want), at+10)])
}

// AwaitDrained waits until every app has settled everything.
func (c *Cluster) AwaitDrained(queue string) {
	c.T.Helper()
	c.Await(queue+" is drained", func() bool {
		return !slices.ContainsFunc(c.Info(queue).Apps, func(app client.AppInfo) bool { return app.Lag+app.Ready+app.Held > 0 })
	})
}
