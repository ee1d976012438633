//go:build unix

package process

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	"github.com/ramify-mq/ramify/internal/ports"
	"github.com/ramify-mq/ramify/test/support/testcluster"
)

// stall is one way to provoke a cause that "ramify why" names.
type stall struct {
	cause, name string
	// modes is nil for priority and fan-out. settings has more flags for "domain apply".
	modes    []client.Mode
	settings string
	// quick stalls run without -slow too, in their first mode.
	quick bool
	// noApp leaves a fan-out queue without one.
	noApp bool
	// ownCluster, if set, starts a cluster that the stall may damage.
	ownCluster func(*testing.T) *cluster
	provoke    func(*stalled)
	// Each of the cures gets a queue of its own, follows some of the remedy, and checks that the queue moves.
	// Between them they must run every command of the remedy.
	cures []func(*stalled)
}

func cures(each ...func(*stalled)) []func(*stalled) { return each }

var (
	onlyPriority = []client.Mode{client.Priority}
	onlyFanout   = []client.Mode{client.Fanout}
	stalls       = slices.Concat(consumerStalls, messageStalls, limitStalls, readerStalls, serverStalls)
)

func TestEveryCauseOfWhyIsProvoked(t *testing.T) {
	source, err := os.ReadFile("../../client/why.go")
	if err != nil {
		t.Fatal(err)
	}
	var declared, provoked []string
	for _, match := range regexp.MustCompile(`\bCause\w+\s*= "(\w+)"`).FindAllSubmatch(source, -1) {
		declared = append(declared, string(match[1]))
	}
	for _, s := range stalls {
		provoked = append(provoked, s.cause)
	}
	wantLines(t, "the table of stalls", slices.Compact(sorted(provoked)), sorted(declared))
}

var everyVariant = flag.Bool("variants", false, "with -slow, stall every kind of queue in each way, and not only one")

func TestEachCommandThatWhyPrintsMovesTheQueue(t *testing.T) {
	followRemedies(t, func(s stall, variant int) bool { return s.quick && variant == 0 })
}

func TestSlowlyEachOtherCommandThatWhyPrintsMovesTheQueue(t *testing.T) {
	testcluster.OnlyIfSlow(t)
	followRemedies(t, func(s stall, variant int) bool { return !s.quick && variant == 0 || variant > 0 && *everyVariant })
}

// followRemedies provokes the chosen stalls, and runs the commands that why prints for each.
func followRemedies(t *testing.T, chosen func(s stall, variant int) bool) {
	t.Parallel()
	shared := startCluster(t)
	httpAddr := ports.For(t)
	proxy, err := shared.AddProxy(shared.ctx, launch.ProxyConfig{Flags: []string{"--http", httpAddr}})
	shared.must(err)
	var domains atomic.Int32
	for _, stall := range stalls {
		for i, variant := range stall.variants() {
			if !chosen(stall, i) {
				continue
			}
			t.Run(fmt.Sprintf("%s/%s/%s", stall.cause, stall.name, variant), func(t *testing.T) {
				t.Parallel()
				printed, followed := map[string]string{}, map[string]bool{}
				for _, cure := range stall.cures {
					s := &stalled{cluster: shared.lendTo(t), proxy: proxy, httpAddr: httpAddr, cause: stall.cause, followed: followed}
					if stall.ownCluster != nil {
						s.cluster, s.proxy = stall.ownCluster(t), anyNode
					}
					s.makeQueue(stall, variant, domains.Add(1))
					stall.provoke(s)
					s.awaitRemedy()
					maps.Copy(printed, s.commands)
					cure(s)
					s.end()
				}
				for shape, line := range printed {
					if !followed[shape] {
						t.Errorf("no cure runs %q, whose shape is %q", line, shape)
					}
				}
			})
		}
	}
}

// variant is a kind of queue to stall. prefix starts the names of its domain and its app.
type variant struct {
	mode   client.Mode
	prefix string
}

func (v variant) String() string {
	return string(v.mode) + strings.ReplaceAll(v.prefix, "-", " with names like flags")
}

func (s stall) variants() (all []variant) {
	modes := s.modes
	if modes == nil {
		modes = []client.Mode{client.Priority, client.Fanout}
	}
	for _, mode := range modes {
		all = append(all, variant{mode: mode})
	}
	if slices.Contains(modes, client.Fanout) && s.ownCluster == nil {
		all = append(all, variant{client.Fanout, "-"})
	}
	return all
}
