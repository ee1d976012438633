package main

import (
	"encoding/xml"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/bench/peer"
	"github.com/ramify-mq/ramify/cmd/ramify/bench"
)

func contains(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, w := range wanted {
		if !strings.Contains(text, w) {
			t.Errorf("%q is not in:\n%s", w, text)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// scoring makes a round for each value, and gives it to all the usual figures.
func scoring(values ...float64) (runs []run) {
	for _, v := range values {
		runs = append(runs, run{Report: bench.Report{DeliveriesPerSecond: v, MessagesPerSecond: v, P50Millis: v, P99Millis: v}})
	}
	return runs
}

func oneGroup(name string, runs map[string][]run) results {
	return results{name: {Machine: "an abacus", Seconds: 5, Runs: runs}}
}

func TestNumbersKeepThreeDigits(t *testing.T) {
	for x, want := range map[float64]string{0: "0", 2: "2", 0.04567: "0.0457", 1.5: "1.50", 1234: "1230", 9999: "10.0 k",
		999_900: "1.00 M", 54_321_000: "54.3 M", math.Inf(1): ""} {
		if got := number(x); got != want {
			t.Errorf("%v is %q, want %q", x, got, want)
		}
	}
}

func TestARatioIsOfMediansAndToTheBetterPeer(t *testing.T) {
	contains(t, workloadsTable(oneGroup("wide", map[string][]run{
		"wide": scoring(900, 100, 300), "wide --transport tls": scoring(500, 590, 9000),
		"wide on NATS": scoring(100, 100, 800), "wide on Redis": scoring(200, 200, 200),
	})),
		"| 300 (100 to 900) | Redis 200<br>NATS 100 (100 to 800) | 1.50× |\n",
		"| 590 (500 to 9000) | Redis | 2.95× |\n")
}

func TestOnlyAPeerThatIsAheadIsSaidToWin(t *testing.T) {
	_, defeats, _ := strings.Cut(workloadsTable(oneGroup("work", map[string][]run{
		"work": scoring(100), "work on JetStream syncing": scoring(50), "work on JetStream not syncing": scoring(300),
		"filters": scoring(1), "filters --subscribers 10": scoring(2),
	})), "**Where a peer wins:**\n\n")
	if defeats != "- `work` (messages/s): JetStream not syncing by 3×\n" {
		t.Errorf("got %q", defeats)
	}
}

func TestANarrowWinIsNotRoundedAway(t *testing.T) {
	contains(t, workloadsTable(oneGroup("wide", map[string][]run{"wide": scoring(1000), "wide on NATS": scoring(1003)})), "NATS by under 1%\n")
}

func TestLessIsBetterForATime(t *testing.T) {
	contains(t, workloadsTable(oneGroup("latency", map[string][]run{
		"latency": scoring(2), "latency on RabbitMQ": scoring(1), "latency on JetStream syncing": scoring(4),
	})), "| 2× |\n", "- `latency` (median, ms): RabbitMQ by 2×\n")
}

func TestThereIsNoRatioWithoutItsPeer(t *testing.T) {
	contains(t, workloadsTable(oneGroup("crowd", map[string][]run{"crowd": scoring(900)})), "| 900 |  |  |\n")
}

func TestAFaultyRunIsMarkedAndReported(t *testing.T) {
	for flaw, spoil := range map[string]func(*run){
		"faulty deliveries": func(r *run) { r.Gaps = 1 },
		"a run failed":      func(r *run) { *r = run{Failure: "it broke"} },
	} {
		runs := scoring(900, 900, 900)
		spoil(&runs[1])
		saved := oneGroup("crowd", map[string][]run{"crowd": runs, "crowd on NATS": scoring(1)})
		contains(t, workloadsTable(saved), "900 **"+flaw+"** | NATS 1 | 900× |\n")
		if err := saved.faults(); err == nil || !strings.Contains(err.Error(), "crowd, round 2") {
			t.Errorf("with %s, got %v", flaw, err)
		}
	}
}

func TestTrialsAreUniqueAndEveryRowHasItsOwn(t *testing.T) {
	var names []string
	for _, trial := range trialsOf(withBodies(slices.Concat(workloads, studies), "bodies.txt")) {
		if slices.Contains(names, trial.name) {
			t.Errorf("there are two of %s", trial.name)
		}
		names = append(names, trial.name)
	}
	for _, r := range slices.Concat(rows, streamRows) {
		for _, o := range append([]other{{trial: r.trial}}, r.others...) {
			if !slices.Contains(names, o.trial) {
				t.Errorf("nothing measures %s", o.trial)
			}
		}
	}
}

func TestSizingTakesTheBareProxyAwayAndScalesWithLinks(t *testing.T) {
	contains(t, sizingTable(oneGroup("sizing", map[string][]run{
		bareName("quic"): {{Report: bench.Report{ProxiesCPUSeconds: 1, ProxiesPeakRSSBytes: 24_000 << 10}}},
		sparseName("quic"): {{Report: bench.Report{ProxiesCPUSeconds: 2, ProxiesPeakRSSBytes: 88_000 << 10,
			Connections: 1000, Deliveries: 50_000}}},
	})), "| `quic` | 20 |  | 64 |", "| 1,000,000 | 1 | 1,000,000 | 5120 | 100 | 61 | 25 |", "| 1,000,000 | 100 | 10,000 | 51.2 | 1 | 0.610 | 1 |")
}

func TestTheChartIsXMLWithBarsToScale(t *testing.T) {
	chart := chartOf(oneGroup("crowd", map[string][]run{"crowd": scoring(400), "crowd on NATS": scoring(100)}))
	var svg struct {
		Bars []struct {
			Width float64 `xml:"width,attr"`
		} `xml:"g>rect"`
	}
	check(t, xml.Unmarshal([]byte(chart), &svg))
	if len(svg.Bars) != 2 || svg.Bars[0].Width != 4*svg.Bars[1].Width {
		t.Errorf("got %s", chart)
	}
}

func TestTheManualChangesOnlyBetweenItsMarkers(t *testing.T) {
	path := filepath.Join(t.TempDir(), "manual.md")
	const manual = "a\n<!-- one -->\nold\n<!-- end -->\nb\n<!-- open -->\nc\n<!-- two -->\nkept\n<!-- end -->\n"
	check(t, os.WriteFile(path, []byte(manual), 0o600))
	check(t, rewriteManual(path, []table{{"one", "new\n"}}, nil))
	for _, name := range []string{"absent", "open"} {
		if err := rewriteManual(path, []table{{"two", "lost\n"}, {name, "lost\n"}}, nil); err == nil {
			t.Errorf("it found a place for %s", name)
		}
	}
	if got, _ := os.ReadFile(path); string(got) != strings.Replace(manual, "old", "new", 1) {
		t.Errorf("got %s", got)
	}
}

func TestTheRealManualHasAPlaceForEveryTable(t *testing.T) {
	manual, err := os.ReadFile(manualPath)
	check(t, err)
	path, saved := filepath.Join(t.TempDir(), "manual.md"), results{}
	check(t, os.WriteFile(path, manual, 0o600))
	for _, name := range namesOf(slices.Concat(workloads, studies)) {
		saved[name] = record{}
	}
	tables := tablesOf(saved)
	check(t, rewriteManual(path, tables, nil))
	if len(tables) != 1+len(studies) {
		t.Errorf("there are %d tables", len(tables))
	}
}

func TestWhatCannotBeDoneIsRefusedBeforeAnyRun(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	damaged := t.TempDir()
	check(t, os.WriteFile(filepath.Join(damaged, resultsName), []byte("null"), 0o600))
	for args, complaints := range map[string][]string{
		"stampede":                  {"choose from workloads, studies, crowd"},
		"--without kafka":           {"choose from centrifugo, nats, rabbitmq, redis"},
		"links --only ws,smoke":     {`no row "smoke": choose from ws, nats`},
		"users --connections 3":     {"out of range"},
		"--rounds 0":                {"out of range"},
		"--render":                  {"has no results"},
		"--render --out " + damaged: {"does not hold results"},
		"--without nats wide work":  {"redis-server is missing: install", "rabbitmq-server is missing: install", "--without redis"},
	} {
		err := command(t.Context(), append([]string{"--out", t.TempDir()}, strings.Fields(args)...))
		if err == nil {
			t.Fatalf("%s was accepted", args)
		}
		contains(t, err.Error(), complaints...)
	}
}

func TestARunOfRealProcessesReplacesOnlyItsOwnGroup(t *testing.T) {
	dir := t.TempDir()
	check(t, oneGroup("crowd", map[string][]run{"crowd": scoring(777)}).save(dir))
	check(t, command(t.Context(), []string{"--out", dir, "--rounds", "2", "--duration", "100ms", "--without", "nats,rabbitmq", "latency"}))
	saved, err := loadResults(dir)
	check(t, err)
	if runs := saved.runsOf("latency --transport tls"); len(runs) != 2 || runs[1].Deliveries != 50 || runs[1].Transport != "tls" {
		t.Errorf("got %+v", runs)
	}
	tables, err := os.ReadFile(filepath.Join(dir, "tables.md"))
	check(t, err)
	contains(t, string(tables), "| 777 |", "| `latency` | p99, ms |", "`crowd`: Median (lowest to highest) of 1 × 5 s, on an abacus.")
}

func TestLinksAreComparedWithTheCheaperPeer(t *testing.T) {
	costing := func(micros, kibibytes float64) []run {
		return []run{{Links: &peer.LinkCosts{DeliveryMicros: micros, KiB: kibibytes}}}
	}
	contains(t, linksTable(oneGroup("links", map[string][]run{
		"links ws": costing(10, 5), "links nats": costing(20, 10), "links centrifugo": costing(40, 50),
	})), "| Ramify, WebSocket | 0 | 10 | 0.500× | 5 | 0.100× |")
}

func TestUsersAreCountedAndResumeAtOtherProxies(t *testing.T) {
	dir := t.TempDir()
	check(t, command(t.Context(), []string{"--out", dir, "--rounds", "1", "--duration", "250ms", "--connections", "32", "--only", "ws,users", "links", "users"}))
	saved, err := loadResults(dir)
	check(t, err)
	if r := saved.runsOf("links ws")[0]; r.Deliveries != 14*32 || r.Links.DeliveryMicros <= 0 || len(saved["links"].Runs) != 1 {
		t.Errorf("links gave %+v and %+v", r, r.Links)
	}
	if r := saved.runsOf("users")[0]; r.Deliveries != 3*32 || r.Users.LostConnections != 8 || r.Users.Proxies[0].UsersAfter != 0 {
		t.Errorf("users gave %+v and %+v", r, r.Users)
	}
}
