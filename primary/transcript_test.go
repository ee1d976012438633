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
//	failover                       ends the term and all channels, and starts the next primary; after=5s leaves it without one meanwhile
//	set-date 1h                    sets all hosts' clocks to that long after the start of 1970
//	reopen                         makes the next root of a queue whose last has closed itself
//	lose-quorum, regain-quorum     stops and resumes commits
//	register, unregister, seek, redrive, purge    an operator's commands, with app=NAME in a fan-out queue
//	retry, redrive, purge, purge-dead    the same for some messages, with offsets=0-3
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
		"seek": replica.OpSeek, "redrive": replica.OpRedrive, "purge": replica.OpPurge, "purge-dead": replica.OpPurgeDead, "retry": replica.OpRetry}
	switch {
	case l.Flag("queue"):
		s.domain = model.Domain{Name: "d", Mode: model.Mode(l.Next()), MaxMessageSize: 1 << 20}
		s.readSettings(l)
		s.hop = s.open(s.domain)
		if !s.domain.Mode.Acked() {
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
		var after time.Duration
		l.Option("after", &after)
		s.failOver(after)
		s.hop = s.open(s.domain)
		if s.domain.Mode.Followed() {
			return
		}
	case l.Flag("set-date"):
		var d time.Duration
		l.Scan(&d)
		s.setDate(time.Unix(0, int64(d)))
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
	d.HasDeadTTL = l.Option("dead-ttl", &d.DeadTTL) || d.HasDeadTTL
}

func (s *script) operate(kind replica.OpKind, l *transcript.Line) {
	op := replica.Op{Kind: kind, Queue: 1}
	l.Option("app", &op.Name)
	l.Option("app-filter", &op.Filter)
	l.Option("from", &op.From)
	if app := s.queue().AppNamed(cmp.Or(op.Name, model.DefaultApp)); app != nil {
		op.App, op.Generation = app.ID, app.Generation
	}
	if kind == replica.OpPurge || kind == replica.OpRedrive {
		op.Through = s.queue().Next
	}
	if l.Option("offsets", &op.Offsets) {
		named := map[replica.OpKind]replica.OpKind{replica.OpPurge: replica.OpPurgeNamed, replica.OpPurgeDead: replica.OpPurgeDeadNamed,
			replica.OpRedrive: replica.OpRedriveNamed}
		op.Kind = cmp.Or(named[kind], kind)
	}
	s.Submit(op, func(bool) {})
}

func (s *script) census() {
	queue, apps := s.Census(1)
	for i, a := range apps {
		line := fmt.Sprintf("%s: ready=%d held=%d delayed=%d dead=%d", queue.Apps[i].Name, a.Ready, a.Held, a.Delayed, a.Dead)
		if a.Scheduled > 0 {
			line += fmt.Sprint(" scheduled=", a.Scheduled)
		}
		s.Lines = append(s.Lines, line)
	}
}
