package proxy

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/ramify-mq/ramify/internal/wire"
)

// These stand in a list of parents, beside the numbers of proxies.
const (
	aNode = -1
	down  = -2
)

// settle lets proxies with the given parents tell each other their reach, until none changes.
func settle(t *testing.T, parents [][]int, routes []Routes) {
	t.Helper()
	for range 2 * maxDistance {
		last := slices.Clone(routes)
		for i := range routes {
			heard := make([]*wire.Reach, len(parents[i]))
			for at, parent := range parents[i] {
				if parent == aNode {
					heard[at] = &wire.Reach{}
				} else if parent != down {
					heard[at] = &last[parent].Own
				}
			}
			routes[i] = FindRoutes(wire.ProxyID(i), heard)
		}
		if reflect.DeepEqual(last, routes) {
			return
		}
	}
	t.Fatalf("the routes of %v never settle", parents)
}

func fresh(count int) (routes []Routes) {
	for i := range count {
		routes = append(routes, FindRoutes(wire.ProxyID(i), nil))
	}
	return routes
}

// reaches follows the links that follow accepts.
func reaches(parents [][]int, from, to int, follow func(proxy, at int) bool) bool {
	for seen, next := map[int]bool{}, []int{from}; len(next) > 0; next = next[1:] {
		for at, parent := range parents[next[0]] {
			switch {
			case !follow(next[0], at):
			case parent == to:
				return true
			case parent >= 0 && !seen[parent]:
				seen[parent], next = true, append(next, parent)
			}
		}
	}
	return false
}

func TestUsualWaysLeadToANodeWhereverOneCanBeReachedAndNeverInACircle(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 100 {
		parents := make([][]int, 1+rng.IntN(10))
		routes := fresh(len(parents))
		// The second arrangement starts from what the first has left behind.
		for range 2 {
			for i := range parents {
				parents[i] = make([]int, 1+rng.IntN(3))
				for at := range parents[i] {
					parents[i][at] = down + rng.IntN(len(parents)+2)
				}
			}
			settle(t, parents, routes)
			every := func(int, int) bool { return true }
			usual := func(proxy, at int) bool { return slices.Contains([]Way{Usual, Far}, routes[proxy].Parents[at].Way) }
			for i, r := range routes {
				connected := reaches(parents, i, aNode, every)
				inCircle := slices.ContainsFunc(r.Parents, func(p ParentRoute) bool { return p.InCircle })
				if r.Own.Lost == connected || reaches(parents, i, aNode, usual) != connected ||
					reaches(parents, i, i, usual) || inCircle != reaches(parents, i, i, every) {
					t.Fatalf("among %v, proxy %d has %+v", parents, i, r)
				}
			}
		}
	}
}

func TestParentsKeepTheirOrderUnlessTheyLeadBack(t *testing.T) {
	parents := [][]int{{aNode}, {0, aNode}, {3, down, aNode}, {2, aNode}}
	routes := fresh(len(parents))
	settle(t, parents, routes)
	for i, want := range [][]int{{0}, {0, 1}, {2, 0}, {1, 0}} {
		if got := routes[i].Preferred(); !slices.Equal(got, want) {
			t.Errorf("proxy %d prefers %v, and not %v", i, got, want)
		}
	}
}

func TestAChainOfProxiesThatCouldEachGoToANodeStaysWithinTheLimit(t *testing.T) {
	parents := [][]int{{aNode}}
	for i := range 2 * wire.MaxHops {
		parents = append(parents, []int{i, aNode})
	}
	routes := fresh(len(parents))
	settle(t, parents, routes)
	for i, r := range routes {
		if want := i%(wire.MaxHops-1) + 1; int(r.Own.UsualHops) != want {
			t.Errorf("proxy %d is hop %d, and not %d", i, r.Own.UsualHops, want)
		}
	}
}
