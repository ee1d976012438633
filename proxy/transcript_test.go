package proxy

import (
	"fmt"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/routing"
	"github.com/ramify-mq/ramify/test/support/transcript"
)

// TestTranscripts runs the specification of a relay. It has two possible parents, and these inputs:
//
//	relay priority     starts a relay for a queue of that mode
//	parent FRAME       a frame from the parent that it has a channel to
//	parent is-lost     the link to that parent breaks
//	wait 2s            lets time pass
//
// Any other input is from a child, as transcript.Children describes. The relay is flushed after each input,
// unless that ends with "&": then the next input comes in the same turn.
func TestTranscripts(t *testing.T) {
	transcript.Run(t, "testdata/transcripts", func(*testing.T) transcript.Machine {
		return &script{now: time.Unix(1, 0), Children: transcript.Children{Credit: routing.NewPutCredit(1 << 20)}}
	})
}

// script is the loop around a relay.
type script struct {
	transcript.Children
	relay     *Relay
	mode      model.Mode
	now       time.Time
	lastIndex uint64
}

func (s *script) Wake()                {}
func (s *script) Resume()              {}
func (s *script) Budget() *work.Budget { return new(work.Unlimited()) }
func (s *script) Choices() int         { return 2 }
func (s *script) Closed(wire.Channel)  {}

func (s *script) Leave() {
	s.Lines = append(s.Lines, "the relay ends")
	s.relay = nil
	s.Forget()
}

func (s *script) Open(_ *Relay, rank int) (routing.Peer, wire.Channel, bool) {
	return &transcript.Link{Name: []string{"parent", "other-parent"}[rank%2], Lines: &s.Lines}, 1, true
}

func (s *script) Do(l *transcript.Line) {
	sameTurn := l.Flag("&")
	switch {
	case l.Flag("relay"):
		s.mode = model.Mode(l.Next())
		s.relay = NewRelay(model.Queue{Name: "d/q", Domain: model.Domain{Mode: s.mode}}, s, s, nil, nil, budget.New(1<<50))
		return
	case l.Flag("wait"):
		var d time.Duration
		l.Scan(&d)
		s.now = s.now.Add(d)
	case l.Flag("parent"):
		s.fromParent(l)
	default:
		s.Children.Do(s.relay, s.now, l)
	}
	if s.relay != nil && !sameTurn {
		s.relay.Flush(s.now)
		s.Credit.Grant(s.now)
	}
}

func (s *script) fromParent(l *transcript.Line) {
	if l.Flag("is-lost") {
		s.relay.ParentLost(s.now, "the link broke")
		return
	}
	frame := l.Frame(1)
	if d, ok := frame.(*wire.Deliver); ok && s.mode != model.Broadcast {
		s.lastIndex++
		d.Index = s.lastIndex
	}
	if err := s.relay.FromParent(s.now, frame); err != nil {
		s.Lines = append(s.Lines, fmt.Sprint("parent is cut off: ", err))
	}
}
