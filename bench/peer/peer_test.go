package peer

import (
	"flag"
	"os"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/bench"
)

var installed = flag.Bool("peers", false, "start the peers, which must be installed")

func TestEachPeerCarriesItsLoadsWholeAndLeavesNothing(t *testing.T) {
	if !*installed {
		t.Skip("needs -peers")
	}
	broadcast := []bench.Options{{Workload: "wide", Subscribers: 3}}
	stored := []bench.Options{{Workload: "work"}, {Workload: "apps", Apps: 3}}
	followed := []bench.Options{{Workload: "crowd", Mode: client.Stream, Subscribers: 3}, {Workload: "snapshot", Subscribers: 3, Entries: 20}}
	for p, loads := range map[*Peer][]bench.Options{NATS: broadcast, JetStreamAlone: followed, Redis: broadcast, JetStreamSyncing: stored, RabbitMQ: stored} {
		t.Run(p.Name, func(t *testing.T) {
			running, err := p.Start(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			for _, options := range loads {
				if options.Entries == 0 {
					options.Rate, options.Duration = 100, 200*time.Millisecond
				}
				shape, _ := options.Shape()
				want := 20 * uint64(max(options.Subscribers, options.Apps, 1))
				if r, err := running.Measure(t.Context(), Load{Shape: shape}); err != nil || r.Err() != nil || r.Deliveries != want {
					t.Errorf("%s gave %v and %+v", options.Workload, err, r)
				}
			}
			running.Stop()
			if _, err := os.Stat(running.dir); err == nil {
				t.Errorf("%s is left", running.dir)
			}
		})
	}
}
