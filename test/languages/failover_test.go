package languages

import (
	"strconv"
	"sync"
	"testing"

	"github.com/ramify-mq/ramify/client"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// ledger notes which workers have had each number.
type ledger struct {
	mu      sync.Mutex
	workers map[int][]string
}

func (l *ledger) note(worker, body string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if n, err := strconv.Atoi(body); err == nil {
		l.workers[n] = append(l.workers[n], worker)
	}
}

// count is how many of the numbers a worker has had, or with "" any worker.
func (l *ledger) count(worker string, first, end int) (count int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for n := first; n < end; n++ {
		for _, had := range l.workers[n] {
			if worker == "" || had == worker {
				count++
				break
			}
		}
	}
	return count
}

func TestPythonAndGoShareAQueueByPriorityThroughAFailover(t *testing.T) {
	python.skipUnlessRunnable(t)
	t.Parallel()
	s, done := startSite(t, 3), &ledger{workers: map[int][]string{}}
	producer := s.Producer(s.Dial(), queue)
	put := func(first, end int) {
		for n := first; n < end; n++ {
			Must(producer.PutAsync(s.Ctx, client.Message{Body: []byte(strconv.Itoa(n))}))(t)
		}
		s.Check(producer.Flush(s.Ctx))
	}
	awaitAll := func(end int) {
		s.Await("every message has been worked on", func() bool { return done.count("", 0, end) == end })
	}

	killPython := s.startConsumer(python, func(body string) { done.note("python", body) }, "10")
	put(0, 1)
	awaitAll(1)
	standby := s.Consumer(s.Dial(), queue, client.ConsumerOptions{Priority: 1})
	go func() {
		for d, err := range standby.Messages(s.Ctx) {
			if err == nil {
				done.note("go", string(d.Body))
				d.Ack()
			}
		}
	}()
	put(1, 50)
	awaitAll(50)

	// The primary dies while Python has leases and a backlog.
	primary, _ := s.Primary(queue)
	put(50, 250)
	primary.Close()
	put(250, 300)
	awaitAll(300)
	s.AwaitDrained(queue)
	put(300, 350)
	awaitAll(350)
	if before, after := done.count("go", 0, 50), done.count("go", 300, 350); before+after > 0 {
		t.Errorf("the standby took %d messages before the failover, and %d after it", before, after)
	}
	t.Logf("the standby took %d messages during the failover", done.count("go", 50, 300))

	// Python dies in the middle of its work.
	put(350, 550)
	killPython()
	put(550, 600)
	awaitAll(600)
	s.AwaitDrained(queue)
	if took, dead := done.count("go", 550, 600), s.Info(queue).Apps[0].Dead; took != 50 || dead != 0 {
		t.Errorf("the standby took %d of the last 50 messages, and %d are dead", took, dead)
	}
}
