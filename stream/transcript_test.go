package stream_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing"
	"github.com/ramify-mq/ramify/stream"
	"github.com/ramify-mq/ramify/test/support/transcript"
)

// TestTranscripts runs the specification of a hop. A file starts one with the first two of these inputs. Doing so again
// closes the last and its channels, and keeps the caches and the log.
//
//	root MODE [generation=N]     a hop whose source is a log in memory, and which completes waits as a primary does
//	relay MODE [generation=N]    a hop whose source is its parent
//	parent FRAME                 a frame from that parent
//	store MESSAGES               adds a batch to the log. With "unseen" the hop is told only the new head
//	discard N                    raises the log's floor. The hop hears of it with the source's next word
//	pages N                      bounds the offsets that one load covers
//	hold, release                the source stops answering, or answers all that it owes and goes on
//	answer [as-of=N] [failed]    the source answers its oldest question: from an older copy of the log, or with nothing
//	evict                        the cache drops all that was last used before the latest wait
//	kick CHILD r1                an operator ends a reader
//	wait D                       time passes
//	view                         the hop's counters
//
// Any other input is from a child, as transcript.Children describes. After each input the hop runs until it is at rest,
// unless that ends with "&": then the next input comes in the same turn. A message of one byte uses 195 of credit.
func TestTranscripts(t *testing.T) {
	transcript.Run(t, "testdata/transcripts", func(t *testing.T) transcript.Machine { return newScript(t, 1<<30) })
}

// script is the loop around a hop, and the hop's source.
type script struct {
	// Hop is nil. It stands for the methods that nothing here calls.
	routing.Hop
	transcript.Children
	t      testing.TB
	queue  model.QueueID
	memory *budget.Budget
	caches *stream.Caches
	router *routing.Router
	hop    *stream.Hop
	relay  *stream.Relay

	now, due time.Time
	// waitedFrom is when the latest wait began.
	waitedFrom time.Time
	woken      bool
	// turn is the budget of each turn, left what remains of it, and most the most that one has spent.
	turn, most work.Units
	left       work.Budget

	log        memoryLog
	pageLength uint64
	held       bool
	questions  []question
}

// question is a call of the source: a load or, if its range is empty, a confirmation.
type question struct{ wanted wire.Range }

func newScript(t testing.TB, cacheBytes int64) *script {
	s := &script{t: t, queue: 1, now: time.Unix(1, 0), turn: 4 * work.Millisecond, pageLength: wire.MaxBatchMessages, memory: budget.New(1 << 30),
		Children: transcript.Children{Credit: routing.NewPutCredit(1 << 20)}}
	s.caches = stream.NewCaches(s.memory, cacheBytes, 0)
	return s
}

func (s *script) Router() *routing.Router { return s.router }
func (s *script) Stream() *stream.Hop     { return s.hop }
func (s *script) Attached(*routing.Child) {}
func (s *script) Wake()                   { s.woken = true }
func (s *script) Resume()                 { s.woken = true }
func (s *script) Budget() *work.Budget    { return &s.left }

func (s *script) say(format string, args ...any) {
	s.Lines = append(s.Lines, fmt.Sprintf(format, args...))
}

func (s *script) Do(l *transcript.Line) {
	sameTurn := l.Flag("&")
	s.left = work.NewBudget(s.turn)
	if do := s.inputs()[l.Peek()]; do != nil {
		l.Next()
		do(l)
	} else {
		s.Children.Do(s, s.now, l)
	}
	if !sameTurn {
		s.rest()
	}
}

func (s *script) inputs() map[string]func(*transcript.Line) {
	return map[string]func(*transcript.Line){
		"root": s.startRoot, "relay": s.startRelay, "parent": s.fromParent, "store": s.store, "answer": s.answerOldest, "kick": s.kick, "wait": s.wait,
		"discard": func(l *transcript.Line) { l.Scan(&s.log.floor) },
		"pages":   func(l *transcript.Line) { l.Scan(&s.pageLength) },
		"hold":    func(*transcript.Line) { s.held = true },
		"release": func(*transcript.Line) { s.held = false },
		"evict":   func(*transcript.Line) { s.caches.Tick(s.waitedFrom.Add(5 * time.Minute)) },
		"view": func(*transcript.Line) {
			v := s.hop.View(s.now)
			s.say("head=%d floor=%d subscribers=%d hits=%d misses=%d", v.Head, v.Floor, s.hop.Subscribers(), v.Hits, v.Misses)
		},
	}
}

// open ends the last hop, and returns what the next is opened with.
func (s *script) open(l *transcript.Line) *wire.Opened {
	if s.hop != nil {
		s.hop.Close()
		s.Forget()
	}
	opened := &wire.Opened{Channel: 1, Queue: model.Queue{ID: s.queue, Name: "d/q", Domain: model.Domain{Mode: model.Mode(l.Next())}}}
	l.Option("generation", &opened.Queue.Generation)
	s.log.isState = opened.Queue.Domain.Mode == model.State
	s.router, s.relay, s.questions = routing.NewRoot(s), nil, nil
	return opened
}

func (s *script) startRoot(l *transcript.Line) {
	opened := s.open(l)
	s.hop = stream.NewHop(s, s.router, s, s.caches, opened)
	s.hop.Advance(s.log.head(), s.log.floor)
}

func (s *script) startRelay(l *transcript.Line) {
	opened := s.open(l)
	s.relay = stream.NewRelay(s, s.router, s.caches, noCopy{}, &transcript.Link{Name: "parent", Lines: &s.Lines}, opened)
	s.hop = s.relay.Hop
}

func (s *script) fromParent(l *transcript.Line) {
	if err := s.relay.FromParent(s.now, l.Frame(1)); err != nil {
		s.say("the relay ends: %v", err)
	}
	s.Wake()
}

func (s *script) store(l *transcript.Line) {
	unseen := l.Flag("unseen")
	batch := wire.Range{First: s.log.head()}
	for l.More() {
		s.log.messages = append(s.log.messages, l.Message())
	}
	batch.End = s.log.head()
	if unseen {
		s.hop.Advance(batch.End, s.log.floor)
	} else {
		s.hop.Append(s.log.span(batch, func(uint64) bool { return true }))
	}
}

func (s *script) kick(l *transcript.Line) {
	name := l.Next()
	for _, child := range s.router.Children() {
		if child.Branch.Peer().(*transcript.Link).Name == name {
			s.hop.Evict(child, l.Reader(), model.Errorf(model.CodeKicked, "kicked"))
		}
	}
}

// wait flushes the hop only when it has asked for that, so a deadline that it does not name is missed.
func (s *script) wait(l *transcript.Line) {
	var d time.Duration
	l.Scan(&d)
	s.waitedFrom = s.now
	end := s.now.Add(d)
	for !s.due.IsZero() && !s.due.After(end) {
		s.now = s.due
		s.Wake()
		s.rest()
	}
	s.now = end
}

func (s *script) rest() {
	for turns := 0; s.woken || !s.held && len(s.questions) > 0; turns++ {
		switch {
		case turns == 2000:
			s.t.Fatal("the hop never comes to rest")
		case s.woken:
			s.flush()
		default:
			s.answer(s.log.head(), false)
		}
	}
}

func (s *script) flush() {
	s.woken, s.left = false, work.NewBudget(s.turn)
	if s.relay != nil {
		s.due = s.relay.Flush(s.now)
	} else {
		s.due = s.hop.Flush(s.now)
		through, rises := s.hop.Applied()
		s.hop.Complete(through)
		s.due = routing.Sooner(s.due, rises)
	}
	s.most = max(s.most, s.turn-s.left.Left())
}

// Confirm is shown only while the source is held, since every reader starts with one.
func (s *script) Confirm(lease bool) {
	if s.held {
		s.say("source <- confirm lease=%t", lease)
	}
	s.questions = append(s.questions, question{})
}

func (s *script) Load(wanted wire.Range, again bool) {
	s.say("source <- load %s%s", transcript.Offsets(wire.Ranges{wanted}), map[bool]string{true: " again"}[again])
	s.questions = append(s.questions, question{wanted})
}

func (s *script) answerOldest(l *transcript.Line) {
	asOf := s.log.head()
	l.Option("as-of", &asOf)
	s.answer(asOf, l.Flag("failed"))
}

func (s *script) answer(asOf uint64, failed bool) {
	wanted := s.questions[0].wanted
	s.questions = s.questions[1:]
	switch {
	case wanted.Len() == 0:
		s.hop.Advance(s.log.head(), s.log.floor)
		s.hop.Confirmed(!failed)
	case failed:
		s.hop.Loaded(wanted.First, nil, 0)
	default:
		wanted.End = min(wanted.End, wanted.First+s.pageLength)
		s.hop.Loaded(wanted.First, s.log.span(wanted, func(offset uint64) bool { return s.log.keeps(offset, asOf) }), asOf)
	}
}

// memoryLog has every message that a queue was ever given, by offset.
type memoryLog struct {
	isState  bool
	messages []wire.Message
	floor    uint64
}

func (l *memoryLog) head() uint64 { return uint64(len(l.messages)) }

// keeps reports whether a copy whose head is asOf has a message.
func (l *memoryLog) keeps(offset, asOf uint64) bool {
	m := l.messages[offset]
	if !l.isState {
		return offset >= l.floor
	}
	replaced := slices.ContainsFunc(l.messages[offset+1:min(asOf, l.head())], func(later wire.Message) bool {
		return string(later.Topic) == string(m.Topic) && string(later.Key) == string(m.Key)
	})
	return !replaced && (offset >= l.floor || !m.Deletes())
}

func (l *memoryLog) span(covers wire.Range, carries func(offset uint64) bool) *wire.Span {
	var carried wire.Ranges
	var data []byte
	for offset := covers.First; offset < covers.End; offset++ {
		if carries(offset) {
			carried = carried.Add(offset)
			data = l.messages[offset].Append(data)
		}
	}
	span := stream.NewSpan(covers, carried, data, []wire.StoredAt{{End: covers.End}})
	span.Floor = l.floor
	return span
}

// noCopy is what a proxy has of the log.
type noCopy struct{ stream.Copy }

func (noCopy) State() *replica.State { return nil }
