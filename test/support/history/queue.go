package history

import (
	"fmt"
	"strconv"
	"strings"
)

// Message names a message in its queue. Both numbers count from 0. A test carries it in the message's body.
type Message struct{ Producer, Number int }

func (m Message) String() string { return strconv.Itoa(m.Producer) + "." + strconv.Itoa(m.Number) }

// ParseMessage reads a body that is a Message's String, with any padding after a space.
func ParseMessage(body []byte) (m Message, ok bool) {
	name, _, _ := strings.Cut(string(body[:min(len(body), 48)]), " ")
	producer, number, _ := strings.Cut(name, ".")
	var badProducer, badNumber error
	m.Producer, badProducer = strconv.Atoi(producer)
	m.Number, badNumber = strconv.Atoi(number)
	return m, badProducer == nil && badNumber == nil
}

// Filter says which messages somebody wants, so a test derives topics and properties from the Message.
// A nil Filter wants all.
type Filter func(Message) bool

func (f Filter) matches(m Message) bool { return f == nil || f(m) }

type outcome uint8

const (
	pending outcome = iota
	confirmed
	refused
	unknown
)

// put is all that is known of one message.
type put struct {
	Message
	began, ended Moment
	outcome      outcome
	// taken says that a receipt or a delivery has shown the broker to have it. A stored one then has its offset.
	taken  bool
	offset uint64
}

// Queue is the history of a queue that was empty when it began.
type Queue struct {
	history   *History
	name      string
	broadcast bool
	// puts is in the order in which they began. The other tables hold places in it.
	puts        []put
	byProducer  [][]int
	byOffset    map[uint64]int
	apps        []*App
	subscribers []*Subscriber
	ledger      *Ledger
}

// Queue adds a priority or fan-out queue.
func (h *History) Queue(name string) *Queue {
	return h.add(&Queue{name: name, byOffset: map[uint64]int{}})
}

// Broadcast adds a broadcast queue.
func (h *History) Broadcast(name string) *Queue { return h.add(&Queue{name: name, broadcast: true}) }

func (h *History) add(q *Queue) *Queue {
	defer h.lock()()
	q.history = h
	h.queues = append(h.queues, q)
	return q
}

func (q *Queue) lock() (unlock func()) { return q.history.lock() }

func (q *Queue) report(rule Rule, format string, args ...any) {
	q.history.report(rule, "%s: %s", q.name, fmt.Sprintf(format, args...))
}

// find gives the place of a message that the broker has shown to somebody.
func (q *Queue) find(m Message, shownTo string) (at int, ok bool) {
	if m.Producer < 0 || m.Producer >= len(q.byProducer) || m.Number < 0 || m.Number >= len(q.byProducer[m.Producer]) {
		q.report(Invented, "%s got message %v", shownTo, m)
		return 0, false
	}
	return q.byProducer[m.Producer][m.Number], true
}

// place notes the offset that a receipt or a delivery gives a message.
func (q *Queue) place(at int, offset uint64, source string) {
	p := &q.puts[at]
	if p.taken && p.offset != offset {
		q.report(StoredTwice, "message %v is at offset %d, and %s has it at %d", p.Message, p.offset, source, offset)
	} else if other, used := q.byOffset[offset]; used && other != at {
		q.report(StoredTwice, "offset %d holds message %v, and %s has %v there", offset, q.puts[other].Message, source, p.Message)
	}
	q.byOffset[offset] = at
	if !p.taken {
		p.taken, p.offset = true, offset
	}
}

// Producer records the puts of one producer, whose order the queue must keep.
type Producer struct {
	queue *Queue
	id    int
}

// Producer adds a producer.
func (q *Queue) Producer() *Producer {
	defer q.lock()()
	q.byProducer = append(q.byProducer, nil)
	return &Producer{q, len(q.byProducer) - 1}
}

// Put names the producer's next message, before it is sent.
func (p *Producer) Put() Message {
	q := p.queue
	defer q.lock()()
	m := Message{p.id, len(q.byProducer[p.id])}
	q.byProducer[p.id] = append(q.byProducer[p.id], len(q.puts))
	q.puts = append(q.puts, put{Message: m, began: q.history.tick()})
	return m
}

// Confirmed records a receipt. A broadcast's offset is ignored.
func (p *Producer) Confirmed(m Message, offset uint64) {
	q := p.queue
	defer q.lock()()
	if at := p.end(m, confirmed); q.broadcast {
		q.puts[at].taken = true
	} else {
		q.place(at, offset, "its receipt")
	}
}

// Refused records that a message is certainly not stored.
func (p *Producer) Refused(m Message) {
	defer p.queue.lock()()
	p.end(m, refused)
}

// Unknown records that a message may be stored or not, as when its producer is killed.
func (p *Producer) Unknown(m Message) {
	defer p.queue.lock()()
	p.end(m, unknown)
}

func (p *Producer) end(m Message, how outcome) (at int) {
	q := p.queue
	at = q.byProducer[p.id][m.Number]
	q.puts[at].outcome, q.puts[at].ended = how, q.history.tick()
	return at
}

func (q *Queue) checkOutcomes() {
	for _, p := range q.puts {
		switch {
		case p.outcome == pending:
			q.report(Stuck, "the put of message %v has no outcome", p.Message)
		case p.outcome == refused && p.taken:
			q.report(RefusedStored, "message %v was refused, and delivered", p.Message)
		}
	}
}
