package primary

import (
	"cmp"
	"fmt"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing"
	"github.com/ramify-mq/ramify/test/support/transcript"
)

// TestTranscripts runs the specification of delivery. Each file has one queue, and these inputs:
//
//	queue fanout ordered ttl=1s    makes the queue, with a mode and any settings that readSettings knows
//	set max-attempts=2             changes the settings of its domain
//	wait 500ms                     lets time pass
//	failover                       ends the term and all channels, and starts the next primary
//	reopen                         makes the next root of a queue whose last has closed itself
//	lose-quorum, regain-quorum     stops and resumes commits
//	register, unregister, seek, redrive, purge    an operator's commands, with app=NAME in a fan-out queue
//	census                         shows where each app's messages are
//
// Any other input is from a child, as transcript.Children describes. After each input the primary runs until it is at rest.
func TestTranscripts(t *testing.T) {
	transcript.Run(t, "testdata/transcripts", func(t *testing.T) transcript.Machine {
		// An epoch is at least the date in milliseconds, so an early date keeps it short.
		b := newBenchAt(t, DefaultSizes, time.Unix(1, 0))
		return &script{bench: b, Children: transcript.Children{Credit: b.credit}}
	})
}

type script struct {
	*bench
	transcript.Children
	domain model.Domain
	hop    routing.Hop
}

func (s *script) Do(l *transcript.Line) {
	operations := map[string]replica.OpKind{"register": replica.OpRegister, "unregister": replica.OpUnregister,
		"seek": replica.OpSeek, "redrive": replica.OpRedrive, "purge": replica.OpPurge}
	switch {
	case l.Flag("queue"):
		s.domain = model.Domain{Name: "d", Mode: model.Mode(l.Next()), MaxMessageSize: 1 << 20}
		s.readSettings(l)
		s.hop = s.open(s.domain)
		if s.domain.Mode == model.Broadcast || s.domain.Mode.Followed() {
			// It would close if it were flushed before it has a child.
			return
		}
	case l.Flag("set"):
		s.domain.Version++
		s.readSettings(l)
		s.Configure(s.domain)
	case l.Flag("wait"):
		var d time.Duration
		l.Scan(&d)
		s.pass(d)
	case l.Flag("failover"):
		s.hop.Close(model.Errorf(model.CodeUnavailable, "the primary has gone"))
		s.Forget()
		s.failOver(0)
		s.hop = s.open(s.domain)
		if s.domain.Mode.Followed() {
			return
		}
	case l.Flag("reopen"):
		s.Forget()
		s.hop = s.open(s.domain)
		return
	case l.Flag("lose-quorum"):
		s.noQuorum = true
	case l.Flag("regain-quorum"):
		s.noQuorum = false
	case l.Flag("census"):
		s.census()
	case operations[l.Peek()] != 0:
		s.operate(operations[l.Next()], l)
	default:
		s.Children.Do(s.hop, s.now, l)
	}
	s.credit.Grant(s.now)
	s.turns(10)
}

func (s *script) readSettings(l *transcript.Line) {
	d := &s.domain
	for name, setting := range map[string]any{
		"spill": &d.Spill, "ordered": &d.Ordered, "exclusive": &d.Exclusive, "apps": &d.Apps,
		"max-attempts": &d.MaxAttempts, "retry-delay": &d.RetryDelay, "max-messages": &d.MaxMessages,
		"ttl": &d.TTL, "retain": &d.Retain, "dedup": &d.Dedup,
	} {
		l.Option(name, setting)
	}
}

func (s *script) operate(kind replica.OpKind, l *transcript.Line) {
	op := replica.Op{Kind: kind, Queue: 1}
	l.Option("app", &op.Name)
	l.Option("from", &op.From)
	if app := s.queue().AppNamed(cmp.Or(op.Name, model.DefaultApp)); app != nil {
		op.App, op.Generation = app.ID, app.Generation
	}
	if kind == replica.OpPurge || kind == replica.OpRedrive {
		op.Through = s.queue().Next
	}
	s.Submit(op, func(bool) {})
}

func (s *script) census() {
	queue, apps := s.Census(1)
	for i, a := range apps {
		s.Lines = append(s.Lines, fmt.Sprintf("%s: ready=%d held=%d delayed=%d dead=%d", queue.Apps[i].Name, a.Ready, a.Held, a.Delayed, a.Dead))
	}
}
