package loop

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/consensus"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/settings"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/storage"
	"github.com/ramify-mq/ramify/test/support/memfs"
	"github.com/ramify-mq/ramify/topology"
)

// The stated limits, less the room that the benchmark's commands need.
const (
	manyNodes   = 256
	manyDomains = 10_000
	manyQueues  = topology.MaxQueues - 10_000
	manyRevoked = 90_000
	manyTokens  = 9_000
	// crowd is the events that one turn can take from its inbox.
	crowd = 256
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func queueName(n int) string { return fmt.Sprintf("domain-%05d/queue-%d", n%manyDomains, n) }
func tokenID(n int) string   { return fmt.Sprintf("%016x", n) }

// largestTopology is a checkpoint at the limits, of a cluster whose last nodes have only just joined.
func largestTopology(b *testing.B, settledNodes int) []byte {
	view := &model.View{Version: 1, Level: model.LatestLevel, Copies: 3, LastNode: manyNodes}
	for id := model.NodeID(1); id <= manyNodes; id++ {
		view.Nodes = append(view.Nodes, model.Node{ID: id, Name: topology.DefaultName(id), Addr: fmt.Sprint("host-", id, ":7420")})
	}
	settled := *view
	settled.Nodes = view.Nodes[:settledNodes]
	view.Partitions = topology.Plan(&settled, nil).Partitions
	for i := range view.Partitions {
		view.Partitions[i].Founders = nil
	}
	for n := range manyDomains {
		domain := settings.NewDomain(fmt.Sprintf("domain-%05d", n), model.Fanout)
		domain.Apps = []string{"a", "b", "c", "d", "e", "f", "g", "h", "i", "j"}
		view.Domains = append(view.Domains, domain)
	}
	queues, tokens, revoked := map[string]model.Location{}, map[string]model.TokenRecord{}, map[string]time.Time{}
	for n := range manyQueues {
		queues[queueName(n)] = model.Location{ID: model.QueueID(n + 1), Partition: model.PartitionID(1 + n%(len(view.Partitions)-1))}
	}
	for n := range manyRevoked {
		view.Revoked, revoked[tokenID(n)] = append(view.Revoked, tokenID(n)), noon.Add(time.Duration(n)*time.Minute)
	}
	for n := manyRevoked; n < manyRevoked+manyTokens; n++ {
		tokens[tokenID(n)] = model.TokenRecord{ID: tokenID(n)}
	}
	checkpoint, err := json.Marshal(map[string]any{"view": view, "queues": queues, "last_queue": manyQueues, "tokens": tokens, "revoked_until": revoked})
	if err != nil {
		b.Fatal(err)
	}
	return checkpoint
}

// loneLeader runs the topology's loop of a node whose links are all up and lead nowhere. Its disk works between turns.
type loneLeader struct {
	Process
	*testing.B
	loop    *Topology
	jobs    [][2]func()
	longest time.Duration
}

type idleLink struct{ Link }

func (idleLink) Send(wire.Frame)     {}
func (idleLink) SendSoon(wire.Frame) {}

func (*loneLeader) Node(model.NodeID) Link           { return idleLink{} }
func (*loneLeader) LevelOf(model.NodeID) model.Level { return model.LatestLevel }
func (*loneLeader) FullDisk() (string, bool)         { return "", false }
func (*loneLeader) Placed(model.Partition)           {}
func (l *loneLeader) Do(job, done func())            { l.jobs = append(l.jobs, [2]func(){job, done}) }

func (l *loneLeader) Failed(_ model.PartitionID, _ model.CopyID, err error) { l.Fatal(err) }

func newLoneLeader(b *testing.B, checkpoint []byte) *loneLeader {
	dir, err := storage.OpenDir(memfs.New(), "/data")
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { dir.Close() })
	l := &loneLeader{B: b}
	config := Config{Self: topology.FirstNode, Dir: dir, SegmentBytes: 256 << 20, CacheBytes: 32 << 20, Process: l,
		Workers: consensus.Workers{Writer: l, Reader: l, Maintenance: l}, Logger: zap.NewNop()}
	l.loop = NewTopology(config, &topology.Found{Copies: 3}, func(*model.View) {})
	if err := l.loop.Open(topology.CopyOn(topology.FirstNode)); err != nil {
		b.Fatal(err)
	}
	if l.loop.state, err = topology.Restore(checkpoint); err != nil {
		b.Fatal(err)
	}
	for !l.loop.leading {
		l.turn(l.loop.Tick)
	}
	return l
}

func (l *loneLeader) turn(events func()) {
	jobs := l.jobs
	l.jobs = nil
	for _, job := range jobs {
		job[0]()
	}
	began := time.Now()
	l.loop.Begin(began)
	for _, job := range jobs {
		job[1]()
	}
	events()
	l.loop.Flush()
	l.longest = max(l.longest, time.Since(began))
}

// flood gives the loop a crowd of requests in one turn, and runs it until all are answered.
func (l *loneLeader) flood(ask func(n int, answered func())) {
	waiting := crowd
	l.turn(func() {
		for n := range crowd {
			ask(n, func() { waiting-- })
		}
		l.loop.Tick()
	})
	for waiting > 0 || len(l.jobs) > 0 {
		l.turn(func() {})
	}
}

// BenchmarkTheLongestTurnOfTheTopology floods a leader at the stated limits with each kind of request.
func BenchmarkTheLongestTurnOfTheTopology(b *testing.B) {
	atRest := largestTopology(b, manyNodes)
	run := func(name string, checkpoint []byte, ask func(l *loneLeader, n int, answered func())) {
		b.Run(name, func(b *testing.B) {
			l, asked := newLoneLeader(b, checkpoint), 0
			for b.Loop() {
				l.flood(func(n int, answered func()) { ask(l, asked+n, answered) })
				asked += crowd
			}
			b.ReportMetric(float64(l.longest)/float64(time.Millisecond), "ms/longest-turn")
		})
	}
	propose := func(command func(n int) topology.Command) func(*loneLeader, int, func()) {
		return func(l *loneLeader, n int, answered func()) {
			l.loop.Propose(command(n), func(topology.Result) { answered() })
		}
	}
	open := propose(func(n int) topology.Command { return topology.Command{OpenQueue: queueName(manyQueues + n)} })
	run("open queues", atRest, open)
	run("open queues and list them", atRest, func(l *loneLeader, n int, answered func()) {
		open(l, n, func() { l.loop.Latest(func(*topology.Snapshot) { answered() }) })
	})
	run("remove queues", atRest, propose(func(n int) topology.Command {
		return topology.Command{RemoveQueue: &topology.Listed{ID: model.QueueID(n + 1), Name: queueName(n)}}
	}))
	retired := make([]topology.Listed, manyQueues)
	for n := range retired {
		retired[n] = topology.Listed{ID: model.QueueID(n + 1), Name: queueName(n)}
	}
	run("retire queues", atRest, propose(func(n int) topology.Command {
		return topology.Command{Retire: retired[n*2000%manyQueues:][:2000]}
	}))
	run("change domains", atRest, propose(func(n int) topology.Command {
		return topology.Command{PutDomain: new(settings.NewDomain(fmt.Sprintf("domain-%05d", n%manyDomains), model.Fanout))}
	}))
	run("revoke tokens while others expire", atRest, propose(func(n int) topology.Command {
		change := &topology.TokenChange{Token: model.TokenRecord{ID: tokenID(manyRevoked + n%manyTokens)}, Now: noon.Add(time.Duration(25+n) * time.Hour)}
		return topology.Command{RevokeToken: change}
	}))
	drain := propose(func(n int) topology.Command {
		return topology.Command{DrainNode: topology.DefaultName(model.NodeID(2 + n%(manyNodes-1)))}
	})
	run("drain nodes", atRest, drain)
	run("spread over 253 new nodes", largestTopology(b, 3), open)
	run("spread over 128 new nodes", largestTopology(b, manyNodes/2), open)
}
