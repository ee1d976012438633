package loop

import (
	"slices"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/test/support/transcript"
)

// writtenLink notes the frames that it is sent, as a transcript writes them.
type writtenLink struct {
	Link
	frames []string
}

func (l *writtenLink) Send(f wire.Frame)       { l.frames = append(l.frames, transcript.Format(f)) }
func (l *writtenLink) Hold(f wire.Frame)       { l.Send(f) }
func (l *writtenLink) Release() time.Duration  { return 0 }
func (l *writtenLink) Backlog() int            { return 0 }
func (l *writtenLink) DropBacklog() int        { return 0 }
func (l *writtenLink) BatchCacheBytes() int    { return 0 }
func (l *writtenLink) Memory() *budget.Account { return nil }

// proxyProcess has one parent.
type proxyProcess struct {
	Process
	parent Link
}

func (p proxyProcess) Parents(model.PartitionID) []Link { return []Link{p.parent} }

func TestOnlyAClientsOwnCloseEndsItsLeaseAtOnce(t *testing.T) {
	for name, test := range map[string]struct {
		role  auth.Role
		close *wire.Close
		ends  bool
	}{
		"a client closes":       {auth.RoleClient, &wire.Close{Channel: 1}, true},
		"a client is dismissed": {auth.RoleClient, &wire.Close{Channel: 1, Dismissed: true}, false},
		"a client is lost":      {auth.RoleClient, nil, false},
		"a proxy closes":        {auth.RoleProxy, &wire.Close{Channel: 1}, false},
	} {
		const up = 1 << partitionBits
		parent, child := new(writtenLink), new(writtenLink)
		queue := model.Queue{ID: 1, Domain: model.Domain{Mode: model.Stream}}
		frame := func(text string, on wire.Channel) wire.ChannelFrame {
			return transcript.NewLine(t, name, text).Frame(on)
		}
		p := NewPartition(Config{Process: proxyProcess{parent: parent}, Memory: budget.New(1 << 30), Sizes: DefaultSizes})
		for _, event := range []func(){
			func() { p.Attach(child, auth.Member{Role: test.role}, 1, queue) },
			func() { p.FromParent(parent, &wire.Opened{Channel: up, Queue: queue}) },
			func() { p.FromChild(child, frame("follow seq=1 | add r1 now | state r1 renew", 1)) },
			func() { p.FromParent(parent, frame("notice seq=1 | started r1 | following r1 | leased r1", up)) },
			func() { p.FromParent(parent, frame("span head 0 a | r1 0", up)) },
			func() {
				if test.close != nil {
					p.FromChild(child, test.close)
				} else {
					p.ChildLost(child, 0)
				}
			},
		} {
			p.Begin(time.Unix(1, 0))
			event()
			p.Flush()
		}
		want := map[bool]string{true: "follow | state r1 subscribers=0 applied=1", false: "follow | state r1 subscribers=0"}[test.ends]
		if !slices.Contains(parent.frames, want) {
			t.Errorf("when %s, the parent is sent %q", name, parent.frames)
		}
	}
}
