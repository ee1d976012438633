package faults

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/server/proxylist"
	"github.com/ramify-mq/ramify/test/support/memnet"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// untilMissed is long enough for a proxy to be missed.
const untilMissed = proxylist.MissingAfter + time.Second

// wantProxies checks the proxies that status lists, such as "a:up b:missing", and that it warns of each missing one.
func (w *world) wantProxies(admin client.Admin, want string) client.Status {
	w.T.Helper()
	status := Must(admin.Status(w.Ctx))(w.T)
	var got []string
	for _, proxy := range status.Proxies {
		got = append(got, proxy.Name+map[bool]string{true: ":up", false: ":missing"}[proxy.Up])
	}
	warned := 0
	for _, warning := range status.Warnings {
		if warning.Kind == client.WarnProxyGone {
			warned += warning.Count
		}
	}
	if strings.Join(got, " ") != want || warned != strings.Count(want, ":missing") {
		w.T.Fatalf("status has the proxies %v, and not %q, with the warnings %+v", got, want, status.Warnings)
	}
	return status
}

func TestStatusListsChainedProxiesAndMissesOneThatVanishesUntilItIsBack(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		inner, outer := w.chain()
		w.wantProxies(w.Admin, "inner:up outer:up")
		w.Consumer(w.behind(outer, "worker"), queue, client.ConsumerOptions{})
		w.pass(2 * proxylist.ReportEvery)
		proxies := w.wantProxies(w.Admin, "inner:up outer:up").Proxies
		if got := fmt.Sprint(proxies[0].Parents, proxies[0].Connections, proxies[1].Parents, proxies[1].Connections); got != "[node-1 node-2 node-3] 0 [inner] 1" ||
			proxies[1].Addr != outer.Addr() || proxies[1].Version == "" {
			t.Fatalf("the proxies are %+v", proxies)
		}

		frozenAt, thaw := time.Now(), w.net.Freeze("outer")
		w.wantProxies(w.Admin, "inner:up outer:up")
		if time.Since(frozenAt) > 100*time.Millisecond {
			t.Errorf("status waited %v of the bubble's time for a frozen proxy", time.Since(frozenAt))
		}
		w.pass(untilMissed)
		status := w.wantProxies(w.Admin, "inner:up outer:missing")
		if gone := status.Proxies[1]; !status.Healthy || gone.Connections != 1 || gone.LastSeen.Sub(frozenAt).Abs() > 2*proxylist.ReportEvery {
			t.Errorf("the status is %+v", status)
		}
		thaw()
		w.pass(untilMissed)
		w.wantProxies(w.Admin, "inner:up outer:up")

		outer.Close()
		w.pass(untilMissed)
		w.wantProxies(w.Admin, "inner:up outer:missing")
		outer.Start()
		w.wantProxies(w.Admin, "inner:up outer:up")

		w.RenewPatience()
		// The parent is told to stop a moment before its child, as when one command stops both.
		go inner.Shutdown()
		w.pass(50 * time.Millisecond)
		outer.Shutdown()
		w.pass(untilMissed)
		w.wantProxies(w.Admin, "")
	})
}

func TestWhatIsKnownOfProxiesOutlivesEachNode(t *testing.T) {
	t.Parallel()
	simulate(t, 4, func(_ *testing.T, w *world) {
		// The last node is no registrar, and is the only one that these two have talked to.
		last := w.Nodes[3]
		w.AddProxy("killed", last.Addr()).Close()
		w.AddProxy("stopped", last.Addr()).Shutdown()
		w.kill(last)
		w.AddProxy("living")
		w.pass(untilMissed)
		w.start(last)
		for _, node := range w.Nodes {
			w.RenewPatience()
			w.kill(node)
			w.start(node)
			w.pass(3 * time.Second)
		}
		for _, node := range w.Nodes {
			w.wantProxies(w.Dial(node.Addr()).Admin(), "killed:missing living:up")
		}
	})
}

func TestAProxyIsNotMissedBecauseItsParentFreezes(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(_ *testing.T, w *world) {
		w.AddProxy("edge", w.Nodes[0].Addr(), w.Nodes[1].Addr())
		admin := w.Dial(w.Nodes[2].Addr()).Admin()
		defer w.net.Freeze(host(w.Nodes[0]))()
		for end := time.Now().Add(everyTimeout); time.Now().Before(end); w.pass(time.Second) {
			w.wantProxies(admin, "edge:up")
		}
	})
}

func TestManyMissingProxiesAreCountedAndAFewAreNamed(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(t *testing.T, w *world) {
		for n := range 8 {
			proxy := w.AddProxy(fmt.Sprint("host-", n))
			proxy.Shutdown()
			proxy.Config.Name = "edge"
			proxy.Start()
		}
		// Each reports again after the last has started, so none is taken for the replacement of another.
		w.pass(2 * proxylist.ReportEvery)
		defer w.net.Cut("host-*", memnet.Anyone)()
		w.pass(untilMissed)
		status := w.wantProxies(w.Admin, strings.Join(slices.Repeat([]string{"edge:missing"}, 8), " "))
		if len(status.Warnings) != 6 {
			t.Errorf("the warnings are %+v", status.Warnings)
		}
	})
}
