package topology

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/ramify-mq/ramify/internal/model"
)

func apply(t *testing.T, s *State, command Command) Result {
	t.Helper()
	result, err := s.Apply(command.Encode())
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func newcomer(addr, key int) *Join {
	return &Join{Addr: fmt.Sprint("host:", addr), Key: fmt.Append(nil, key)}
}

// settle plays the leaders, which put each partition where the plan wants it.
func settle(t *testing.T, s *State, seen map[string]bool) {
	for round := 0; ; round++ {
		next := Plan(s.View, nil)
		moving := slices.IndexFunc(s.View.Partitions, func(p model.Partition) bool { return p.Moving() })
		switch {
		case round > 2000:
			t.Fatal("the plan never comes to rest")
		case next != nil:
			before := s.View
			apply(t, s, Command{Arrange: next})
			checkNewCopies(t, before, s.View, seen)
		case moving >= 0:
			apply(t, s, Command{Placed: &s.View.Partitions[moving]})
		default:
			return
		}
	}
}

func checkNewCopies(t *testing.T, before, after *model.View, seen map[string]bool) {
	for _, p := range after.Partitions {
		old, _ := before.Partition(p.ID)
		for _, id := range p.All() {
			name := fmt.Sprint(p.ID, " ", id)
			if !slices.Contains(old.All(), id) && seen[name] {
				t.Fatalf("copy %s is used a second time", name)
			}
			seen[name] = true
		}
		for _, id := range old.All() {
			if !slices.Contains(p.All(), id) {
				t.Fatalf("partition %d dropped copy %d without its leader's word", p.ID, id)
			}
		}
	}
}

func checkAtRest(t *testing.T, view *model.View) {
	active := activeNodes(view)
	copies, primaries := map[model.NodeID]int{}, map[model.NodeID]int{}
	for _, p := range view.Partitions {
		if len(p.Voters) != votersAmong(len(active), view) || !slices.Contains(p.Voters, p.CopyOn(p.Primary)) {
			t.Fatalf("with %d active nodes: %+v", len(active), p)
		}
		if p.ID != model.TopologyPartition {
			primaries[p.Primary]++
			for _, id := range p.All() {
				copies[id.Node()]++
			}
		}
	}
	for _, a := range active {
		if len(active) >= 3 && primaries[a.ID] == 0 {
			t.Fatalf("node %d has no primary: %v", a.ID, primaries)
		}
		for _, b := range active {
			if copies[a.ID]-copies[b.ID] > 1 {
				t.Fatalf("the copies are spread as %v", copies)
			}
		}
	}
	if len(copies) != len(active) || len(view.Partitions[0].All()) != len(view.Nodes) {
		t.Fatalf("%d nodes are active, and copies are on %v", len(active), copies)
	}
}

func TestAnySequenceOfChangesComesToRestEvenlySpread(t *testing.T) {
	for seed := range uint64(100) {
		rng := rand.New(rand.NewPCG(seed, 0))
		s, _ := Restore(nil)
		apply(t, s, Command{Found: &Found{First: *newcomer(0, 0), Copies: 3 + 2*rng.IntN(2), Domains: BuiltInDomains()}})
		seen := map[string]bool{}
		settle(t, s, seen)
		for step := 1; step < 16; step++ {
			node := s.View.Nodes[rng.IntN(len(s.View.Nodes))]
			switch p := s.View.Partitions[rng.IntN(len(s.View.Partitions))]; rng.IntN(7) {
			case 0:
				apply(t, s, Command{DrainNode: node.Name})
			case 1:
				apply(t, s, Command{RemoveNode: node.Name})
			case 2:
				apply(t, s, Command{Renew: &Renew{Partition: p.ID, Damaged: p.Voters[0]}})
			case 3:
				apply(t, s, Command{Join: &Join{Addr: node.Addr, Key: fmt.Append(nil, step)}})
			default:
				apply(t, s, Command{Join: newcomer(step, step)})
			}
			settle(t, s, seen)
			checkAtRest(t, s.View)
			apply(t, s, Command{OpenQueue: fmt.Sprint("fanout/q", step)})
		}
		if restored, err := Restore(s.Checkpoint()); err != nil || !reflect.DeepEqual(restored, s) {
			t.Fatalf("seed %d: a checkpoint does not restore its state: %v", seed, err)
		}
	}
}

// TestOnlyANodeThatIsUpIsGivenAnything plans while nodes come and go, and leaders finish only some of their moves.
func TestOnlyANodeThatIsUpIsGivenAnything(t *testing.T) {
	for seed := range uint64(100) {
		rng := rand.New(rand.NewPCG(seed, 1))
		s, _ := Restore(nil)
		apply(t, s, Command{Found: &Found{First: *newcomer(0, 0), Copies: 3 + 2*rng.IntN(2)}})
		seen, liveness := map[string]bool{}, Liveness{}
		settle(t, s, seen)
		for step := 1; step < 40; step++ {
			node := s.View.Nodes[rng.IntN(len(s.View.Nodes))]
			switch rng.IntN(6) {
			case 0:
				apply(t, s, Command{DrainNode: node.Name})
			case 1:
				apply(t, s, Command{Join: &Join{Addr: node.Addr, Key: fmt.Append(nil, step)}})
			case 2:
				joined := apply(t, s, Command{Join: newcomer(step, step)})
				liveness[joined.Node.ID] = Presence(rng.IntN(3))
			default:
				liveness[node.ID] = Presence(rng.IntN(3))
			}
			for round := 0; Plan(s.View, liveness) != nil; round++ {
				if round > 10 {
					t.Fatalf("seed %d: the plan never comes to rest", seed)
				}
				before := s.View
				apply(t, s, Command{Arrange: Plan(s.View, liveness)})
				checkNewCopies(t, before, s.View, seen)
				checkGifts(t, before, s.View, liveness)
			}
			for _, p := range s.View.Partitions {
				if rng.IntN(2) == 0 {
					apply(t, s, Command{Placed: &p})
				}
			}
		}
		settle(t, s, seen)
		checkAtRest(t, s.View)
		for _, node := range s.View.Nodes {
			for _, absence := range []Presence{Silent, Down} {
				if plan := Plan(s.View, Liveness{node.ID: absence}); plan != nil {
					t.Fatalf("seed %d: a cluster at rest moves because node %d has stopped: %+v", seed, node.ID, plan)
				}
			}
		}
	}
}

func checkGifts(t *testing.T, before, after *model.View, liveness Liveness) {
	for _, p := range after.Partitions {
		old, _ := before.Partition(p.ID)
		if len(p.Voters) < len(old.Voters) || len(p.Voters)%2 == 0 {
			t.Fatalf("the voters went from %v to %v", old.Voters, p.Voters)
		}
		for _, id := range p.All() {
			newVote := slices.Contains(p.Voters, id) && !slices.Contains(old.Voters, id)
			newCopy := !slices.Contains(old.All(), id) && p.ID != model.TopologyPartition
			if (newVote || newCopy) && liveness[id.Node()] != Up {
				t.Fatalf("node %d is not up, and partition %d went from %+v to %+v", id.Node(), p.ID, old, p)
			}
		}
	}
}

func TestARepeatedJoinAddsOneNode(t *testing.T) {
	s, _ := Restore(nil)
	apply(t, s, Command{Found: &Found{First: *newcomer(0, 0), Copies: 3}})
	first, again := apply(t, s, Command{Join: newcomer(1, 1)}), apply(t, s, Command{Join: newcomer(1, 1)})
	if first.Node != again.Node || len(s.View.Nodes) != 2 {
		t.Fatalf("got %+v, then %+v", first, again)
	}
}
