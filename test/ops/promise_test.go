package ops

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/test/support/listing"
)

// checkPromise needs servers that between them have every series.
func checkPromise(t *testing.T, urls []string, adminToken string) {
	promised := map[string]bool{}
	for _, path := range []string{"/healthz", "/readyz", "/metrics", "/debug/pprof/heap"} {
		without, _ := get(urls[0]+path, "")
		with, _ := get(urls[0]+path, adminToken)
		promised[fmt.Sprintf("GET %s answers %d, and to an admin %d", path, without, with)] = true
	}
	// Of the labels, these have values from a fixed set, which alerts select by.
	label, fixed := regexp.MustCompile(`(\w+)="([^"]*)"`), []string{"cause", "state", "use"}
	for _, url := range urls {
		_, text := get(url+"/metrics", "")
		for line := range strings.Lines(text) {
			if kind, ok := strings.CutPrefix(line, "# TYPE ramify_"); ok {
				promised["ramify_"+strings.TrimSpace(kind)] = true
			}
			if name, labels, ok := strings.Cut(line, "{"); ok && strings.HasPrefix(name, "ramify_") {
				for _, pair := range label.FindAllStringSubmatch(labels, -1) {
					if slices.Contains(fixed, pair[1]) {
						promised[name+" by "+pair[0]] = true
					} else {
						promised[name+" by "+pair[1]] = true
					}
				}
			}
		}
	}
	listing.Check(t, "testdata/monitoring.txt", slices.Collect(maps.Keys(promised)))
}
