package replica

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

func span(first, end uint64) wire.Ranges { return wire.Ranges{{First: first, End: end}} }

func (p *partition) wantHeld(id AppID, unsettled, dead wire.Ranges) {
	p.t.Helper()
	if app := p.Queue(1).App(id); !slices.Equal(app.Unsettled().All(), unsettled) || !slices.Equal(app.Dead.All(), dead) {
		p.t.Fatalf("app %s has %v unsettled and %v dead, want %v and %v", app.Name, app.Unsettled().All(), app.Dead.All(), unsettled, dead)
	}
}

func (p *partition) seek(app AppID, from uint64) {
	p.do(Op{Kind: OpSeek, App: app, Generation: p.Queue(1).App(app).Generation, From: from})
}

// twoApps has 30 messages in three batches, which were stored a minute apart.
func twoApps(t *testing.T, retain time.Duration) *partition {
	p := newPartition(t, model.Domain{Mode: model.Fanout, Apps: []string{"a", "b"}, Retain: retain})
	for seq := range uint64(3) {
		p.put(seq+1, nil)
		p.now = p.now.Add(time.Minute)
	}
	return p
}

func TestASeekMovesOneAppAndEndsWhatWasSaidBeforeIt(t *testing.T) {
	p := twoApps(t, time.Hour)
	p.reject(1, "early", 2)
	p.reject(1, "late", 22)
	p.ack(1, 10, 20)
	p.ack(2, 0, 25)
	p.seek(1, 15)
	p.wantHeld(1, span(15, 30), span(2, 3))
	p.wantHeld(2, span(25, 30), nil)
	if a := p.Queue(1).App(1); a.Retry(22) != (Retry{}) || a.Reason(2) != "early" {
		t.Errorf("offset 22 has the past %+v, and offset 2 the reason %q", a.Retry(22), a.Reason(2))
	}

	p.ack(1, 15, 16)
	p.reject(1, "of the old generation", 16)
	p.do(Op{Kind: OpSeek, App: 1, From: 0})
	p.wantHeld(1, span(15, 30), span(2, 3))
}

func TestWithoutRetentionASeekReachesOnlyWhatSomeAppHolds(t *testing.T) {
	p := twoApps(t, 0)
	p.ack(1, 0, 30)
	p.ack(2, 0, 25)
	p.seek(1, 0)
	p.wantHeld(1, span(25, 30), nil)
}

func TestAPurgeLeavesDeadLettersAndLaterMessages(t *testing.T) {
	p := twoApps(t, time.Hour)
	p.ack(1, 0, 5)
	p.ack(2, 0, 5)
	p.reject(1, "", 7)
	p.reject(2, "", 8)
	p.do(Op{Kind: OpPurge, Through: 25})
	p.wantHeld(1, span(25, 30), span(7, 8))
	p.do(Op{Kind: OpPurgeDead, App: 1, Through: 30})
	p.wantHeld(1, span(25, 30), nil)
	p.do(Op{Kind: OpRedrive, Through: 30})
	p.wantHeld(2, span(8, 9).Union(span(25, 30)), nil)

	// What all had acked can still be replayed, and what was purged cannot.
	p.seek(1, 0)
	p.do(Op{Kind: OpRegister, Name: "c"})
	p.wantHeld(1, span(0, 5).Union(span(25, 30)), nil)
	p.wantHeld(3, span(0, 5).Union(span(25, 30)), nil)
	p.wantKept(0, 20)
}

func TestAPurgeOfOneAppKeepsItsMessagesForASeek(t *testing.T) {
	p := twoApps(t, time.Hour)
	p.do(Op{Kind: OpPurge, App: 1, Through: 30})
	p.wantHeld(1, nil, nil)
	p.wantHeld(2, span(0, 30), nil)
	p.seek(1, 0)
	p.wantHeld(1, span(0, 30), nil)
}

func TestLocateFindsWhatIsKeptAndRefusesWhatIsNot(t *testing.T) {
	p := twoApps(t, 150*time.Second)
	first := p.now.Add(-3 * time.Minute)
	p.ack(1, 0, 30)
	p.ack(2, 0, 30)
	p.do(Op{Kind: OpSweep})
	for _, c := range []struct {
		position model.Position
		offset   uint64
		refusal  string
	}{
		{model.Position{}, 10, ""},
		{model.Position{Now: true}, 30, ""},
		{model.Position{Offset: new(uint64(13))}, 13, ""},
		{model.Position{Offset: new(uint64(30))}, 30, ""},
		{model.Position{Offset: new(uint64(31))}, 0, "has no offset 31 yet"},
		{model.Position{Offset: new(uint64(9))}, 0, "the oldest that is kept is offset 10"},
		{model.Position{Time: first}, 0, "the oldest that is kept is offset 10"},
		{model.Position{Time: time.Date(1, 2, 3, 0, 0, 0, 0, time.UTC)}, 0, "the oldest that is kept is offset 10"},
		{model.Position{Time: first.Add(1)}, 10, ""},
		{model.Position{Time: first.Add(time.Minute)}, 10, ""},
		{model.Position{Time: first.Add(time.Minute + 1)}, 20, ""},
		{model.Position{Time: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)}, 30, "in the future"},
		{model.Position{Ago: time.Minute}, 20, ""},
	} {
		offset, refusal := p.Locate(p.Queue(1), c.position, p.now, noPacks)
		if offset != c.offset || (refusal == nil) != (c.refusal == "") || refusal != nil && !strings.Contains(refusal.Text, c.refusal) {
			t.Errorf("%+v gives offset %d and the refusal %v, want %d and %q", c.position, offset, refusal, c.offset, c.refusal)
		}
	}
}
