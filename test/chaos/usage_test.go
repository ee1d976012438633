//go:build unix

package chaos

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"text/tabwriter"
)

// resource is something that a process could leak. It is flat if it stays within a share of its level, and some slack.
type resource struct {
	name         string
	share, slack float64
}

var (
	liveHeap    = resource{"live heap, MiB", 0.1, 2}
	resident    = resource{"resident, MiB", 0.1, 16}
	goroutines  = resource{"goroutines", 0.05, 10}
	descriptors = resource{"descriptors", 0.05, 5}
	// A log grows by a segment before any of it can go.
	disk = resource{"disk, MiB", 0.1, 32}
)

const mebibyte = 1 << 20

type series struct {
	process string
	resource
}

// usageHistory has a reading for each round.
type usageHistory map[series][]float64

func (h usageHistory) add(process string, of resource, reading float64) {
	h[series{process, of}] = append(h[series{process, of}], reading)
}

func (h usageHistory) measure(r *run) error {
	for _, s := range r.servers {
		if err := h.measureServer(r, s); err != nil {
			return fmt.Errorf("measuring %s: %w", s.Name, err)
		}
	}
	open, err := os.ReadDir("/proc/self/fd")
	h.add(clientsHost, descriptors, float64(len(open)))
	h.add(clientsHost, goroutines, float64(runtime.NumGoroutine()))
	h.add(clientsHost, liveHeap, heapBesideHistory()/mebibyte)
	return err
}

var (
	heapLine       = regexp.MustCompile(`(?m)^# HeapAlloc = (\d+)`)
	goroutinesLine = regexp.MustCompile(`^goroutine profile: total (\d+)`)
)

func (h usageHistory) measureServer(r *run, s *server) error {
	heap, heapErr := r.readProfile(s, "heap?gc=1&debug=1", heapLine)
	count, countErr := r.readProfile(s, "goroutine?debug=1", goroutinesLine)
	open, openErr := os.ReadDir(fmt.Sprintf("/proc/%d/fd", s.Pid()))
	usage, usageErr := s.Usage()
	h.add(s.Name, liveHeap, heap/mebibyte)
	h.add(s.Name, goroutines, count)
	h.add(s.Name, descriptors, float64(len(open)))
	h.add(s.Name, resident, float64(usage.RSS)/mebibyte)
	if s.DataDir != "" {
		h.add(s.Name, disk, bytesUnder(s.DataDir)/mebibyte)
	}
	return errors.Join(heapErr, countErr, openErr, usageErr)
}

// readProfile leaves the profile beside the logs, for whoever must find a leak.
func (r *run) readProfile(s *server, query string, line *regexp.Regexp) (float64, error) {
	profile, err := r.callHTTP(r.ctx, s.Name, "/debug/pprof/"+query, "")
	if err != nil {
		return 0, err
	}
	kind, _, _ := strings.Cut(query, "?")
	if err := os.WriteFile(strings.TrimSuffix(s.LogFile, "log")+kind, profile, 0o600); err != nil {
		return 0, err
	}
	found := line.FindSubmatch(profile)
	if found == nil {
		return 0, fmt.Errorf("the %s profile has no line like %v", kind, line)
	}
	return strconv.ParseFloat(string(found[1]), 64)
}

// bytesUnder passes over files that go while it looks.
func bytesUnder(dir string) (total float64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			total += float64(info.Size())
		}
		return nil
	})
	return total
}

// heapBesideHistory estimates this process's live bytes, but for the checker's, which grow with every message.
func heapBesideHistory() float64 {
	runtime.GC()
	count, _ := runtime.MemProfile(nil, false)
	records := make([]runtime.MemProfileRecord, 2*count+100)
	count, _ = runtime.MemProfile(records, false)
	total := 0.0
	for _, record := range records[:count] {
		if !slices.ContainsFunc(record.Stack(), isInHistory) {
			// A sample of a small object stands for as many bytes as lie between samples.
			total += float64(max(record.InUseBytes(), record.InUseObjects()*int64(runtime.MemProfileRate)))
		}
	}
	return total
}

func isInHistory(pc uintptr) bool {
	frame, _ := runtime.CallersFrames([]uintptr{pc}).Next()
	return strings.Contains(frame.Function, "/test/support/history.")
}

// spread is the lowest and the highest of some readings.
type spread struct{ low, high float64 }

func (s spread) String() string { return fmt.Sprintf("%.0f-%.0f", s.low, s.high) }

func thirds(readings []float64) (spreads [3]spread) {
	for i := range spreads {
		if part := readings[i*len(readings)/3 : (i+1)*len(readings)/3]; len(part) > 0 {
			spreads[i] = spread{slices.Min(part), slices.Max(part)}
		}
	}
	return spreads
}

func (r resource) grew(before, after float64) bool { return after > before*(1+r.share)+r.slack }

// growth compares the last third with the second, since caches and logs fill during the first. Readings swing as faults
// move clients and primaries about, but only a leak lifts both the lowest and the highest.
// A server that is restarted has caches of any age, so only its disk counts.
func (h usageHistory) growth() (complaints []string) {
	for s, readings := range h {
		judged := s.resource == disk || s.process == clientsHost || slices.Contains(survivors, s.process)
		spreads := thirds(readings)
		if before, after := spreads[1], spreads[2]; judged && s.grew(before.low, after.low) && s.grew(before.high, after.high) {
			complaints = append(complaints, fmt.Sprintf("%s of %s grew from %v to %v", s.name, s.process, before, after))
		}
	}
	return complaints
}

func (h usageHistory) String() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\t\teach third\teach round")
	order := func(a, b series) int { return cmp.Or(cmp.Compare(a.process, b.process), cmp.Compare(a.name, b.name)) }
	for _, s := range slices.SortedFunc(maps.Keys(h), order) {
		fmt.Fprintf(table, "%s\t%s\t%v\t%.0f\n", s.process, s.name, thirds(h[s]), h[s])
	}
	table.Flush()
	return text.String()
}

func TestSteadyGrowthIsToldFromWarmingUpAndFromSpikes(t *testing.T) {
	h := usageHistory{}
	for round := range soakRounds {
		h.add("node-1", goroutines, float64(200+3*round))
		h.add("node-1", liveHeap, float64(min(10*round, 80)))
		h.add("node-1", descriptors, float64(40+500*(round/(soakRounds-1))))
	}
	if got, want := h.growth(), []string{"goroutines of node-1 grew from 230-257 to 260-287"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
