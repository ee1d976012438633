package proxylist

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
)

// fleet is some proxies that report to one list, in a bubble's time.
type fleet struct {
	t       *testing.T
	list    List
	running map[wire.ProxyID]record
	lastID  wire.ProxyID
}

func withFleet(t *testing.T, test func(*fleet)) {
	synctest.Test(t, func(t *testing.T) { test(&fleet{t: t, running: map[wire.ProxyID]record{}}) })
}

func (f *fleet) start(name, host string) wire.ProxyID {
	time.Sleep(time.Millisecond)
	f.lastID++
	f.running[f.lastID] = record{Report{ID: f.lastID, Place: Place{Name: name, Host: host}}, time.Now()}
	f.report(f.lastID, false)
	return f.lastID
}

func (f *fleet) report(id wire.ProxyID, stopped bool) {
	report := f.running[id].Report
	report.Uptime, report.Stopped = time.Since(f.running[id].heard), stopped
	f.list.Add(Entry{Report: report})
}

func (f *fleet) kill(id wire.ProxyID) { delete(f.running, id) }

func (f *fleet) stop(id wire.ProxyID) {
	f.report(id, true)
	f.kill(id)
}

func (f *fleet) pass(length time.Duration) {
	for range length / ReportEvery {
		time.Sleep(ReportEvery)
		for id := range f.running {
			f.report(id, false)
		}
	}
}

func describe(r *List) string {
	var words []string
	for _, proxy := range r.Proxies() {
		words = append(words, fmt.Sprintf("%s@%s:%v", proxy.Report.Place.Name, proxy.Report.Place.Host, proxy.Up))
	}
	return strings.Join(words, " ")
}

// want also checks a second list, which is given the first one's entries backwards.
func (f *fleet) want(want string) {
	f.t.Helper()
	var merged List
	for _, entry := range slices.Backward(f.list.Entries()) {
		merged.Add(entry)
	}
	if describe(&f.list) != want || describe(&merged) != want {
		f.t.Fatalf("the list has %q and its copy %q, and both should have %q", describe(&f.list), describe(&merged), want)
	}
}

func TestASilentProxyIsMissedForAnHourAndOneThatStoppedNever(t *testing.T) {
	withFleet(t, func(f *fleet) {
		f.kill(f.start("killed", "a"))
		f.stop(f.start("stopped", "a"))
		f.pass(MissingAfter - ReportEvery)
		f.want("killed@a:true")
		f.pass(ReportEvery)
		f.want("killed@a:false")
		f.pass(ForgetAfter - 2*MissingAfter)
		f.want("killed@a:false")
		f.pass(MissingAfter)
		f.want("")
	})
}

func TestAProxyThatRestartsInItsPlaceIsListedOnceHoweverOftenItCrashes(t *testing.T) {
	withFleet(t, func(f *fleet) {
		for range 3 {
			f.kill(f.start("edge", "a"))
		}
		last := f.start("edge", "a")
		f.want("edge@a:true")
		f.pass(MissingAfter)
		f.want("edge@a:true")
		f.stop(last)
		f.want("")
	})
}

func TestEachNewProxyStandsInForOneMissingProxyOfItsName(t *testing.T) {
	withFleet(t, func(f *fleet) {
		a, b, c := f.start("edge", "a"), f.start("edge", "b"), f.start("edge", "c")
		f.pass(ReportEvery)
		f.kill(a)
		f.kill(b)
		f.pass(MissingAfter)
		f.want("edge@a:false edge@b:false edge@c:true")
		f.stop(c)
		f.start("edge", "c")
		f.start("other", "a")
		f.want("edge@a:false edge@b:false edge@c:true other@a:true")
		f.start("edge", "b")
		f.want("edge@a:false edge@b:true edge@c:true other@a:true")
		f.start("edge", "d")
		f.want("edge@b:true edge@c:true edge@d:true other@a:true")
	})
}

func TestAProxyThatIsReplacedAtOnceElsewhereIsNeverMissed(t *testing.T) {
	withFleet(t, func(f *fleet) {
		killed := f.start("edge", "a")
		f.pass(ReportEvery)
		f.kill(killed)
		f.start("edge", "b")
		f.pass(MissingAfter)
		f.want("edge@b:true")
	})
}

func TestALateReportChangesNothing(t *testing.T) {
	withFleet(t, func(f *fleet) {
		killed, stopped := f.start("killed", "a"), f.start("stopped", "a")
		f.pass(ReportEvery)
		early := f.list.Entries()
		f.pass(ReportEvery)
		f.kill(killed)
		f.stop(stopped)
		f.pass(MissingAfter)
		for _, entry := range early {
			f.list.Add(Entry{Report: entry.Report})
		}
		f.want("killed@a:false")
	})
}

func TestAFullListForgetsTheLongestSilentAndThenRefuses(t *testing.T) {
	withFleet(t, func(f *fleet) {
		f.kill(f.start("first", "a"))
		f.kill(f.start("second", "a"))
		f.pass(MissingAfter)
		for n := range MaxProxies - 1 {
			f.start(fmt.Sprint("edge-", n), "a")
		}
		f.pass(ReportEvery)
		if got := describe(&f.list); strings.Contains(got, "first") || !strings.Contains(got, "second") {
			t.Error("the wrong proxy was forgotten")
		}
		f.start("last", "a")
		if f.list.Add(Entry{Report: Report{Place: Place{Name: "beyond"}}}) || len(f.list.Proxies()) != MaxProxies {
			t.Errorf("a full list took a report, or has %d", len(f.list.Proxies()))
		}
		known := f.running[f.lastID].Report
		known.Uptime = time.Minute
		if !f.list.Add(Entry{Report: known}) || len(f.list.Proxies()) != MaxProxies {
			t.Errorf("a known proxy lost its place, or the size is %d", len(f.list.Proxies()))
		}
	})
}

func TestTheLargestReportFitsInACall(t *testing.T) {
	long := strings.Repeat("x\x1b<", 10_000)
	place := Place{long, long, long}
	report := Report{Place: place, Version: long, CertificateTrouble: long,
		Parents: slices.Repeat([]string{long}, 256)}.Trimmed()
	call := wire.Call{Body: wire.RecordAsBody(&report)}
	if err := call.Check(); err != nil || strings.Trim(report.Place.Host, "x") != "" {
		t.Errorf("the host is %q, and the call gives %v", report.Place.Host, err)
	}
}

func TestAFullListOfTheLargestReportsKeepsToItsStatedSize(t *testing.T) {
	long := strings.Repeat("x", 1000)
	report := Report{Place: Place{long, long, long}, Version: long, CertificateTrouble: long, Parents: slices.Repeat([]string{long}, 256)}
	var list List
	list.Add(Entry{Report: report})
	if size := len(wire.RecordBytes(&list.Entries()[0])); size*MaxProxies > 13<<20 {
		t.Errorf("one entry has %d bytes", size)
	}
}
