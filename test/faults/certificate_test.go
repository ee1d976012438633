package faults

import (
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/server"
	"github.com/ramify-mq/ramify/test/support/memnet"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// briefLife spares the tests in which nodes keep running a month of their ticks.
const briefLife = 10 * time.Second

func briefCertificates(config *server.NodeConfig) { config.CertificateLifetime = briefLife }

// chain starts a proxy under the nodes, and one under that.
func (w *world) chain() (inner, outer *Proxy) {
	inner = w.AddProxy("inner")
	return inner, w.AddProxy("outer", inner.Addr())
}

// expectCertified ends every link, so that each certificate is judged again, and passes a message through all hops.
// It allows the time that links take to return, and none for a renewal that waits for its turn.
func (w *world) expectCertified(proxy *Proxy) {
	w.T.Helper()
	began := time.Now()
	w.net.Cut(memnet.Anyone, memnet.Anyone)()
	w.AwaitHealth()
	at := w.behind(proxy, "newcomer")
	w.Put(w.Producer(at, queue), 0, 1)
	w.Same("the message", w.Drain(w.Consumer(at, queue, client.ConsumerOptions{}), 1), []int{0})
	w.Check(at.Close())
	if time.Since(began) > everyTimeout {
		w.T.Fatalf("service came back after %v on the bubble's clock", time.Since(began))
	}
}

func TestProxiesRenewTheirCertificatesBeforeTheyExpire(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		inner, outer := w.chain()
		token := Must(auth.ParseToken(w.Token))(t)
		for end := time.Now().Add(3 * briefLife); time.Now().Before(end); w.pass(briefLife / 20) {
			for _, addr := range append(token.Addrs, w.Nodes[1].Addr(), w.Nodes[2].Addr(), inner.Addr(), outer.Addr()) {
				Must(w.net.Host("visitor").Dial(w.Ctx, addr, auth.ClientTLS(token.Fingerprint, nil)))(t).Close()
			}
		}
		w.expectCertified(outer)
	}, briefCertificates)
}

func TestCertificatesThatExpiredWhileEverythingWasDownAreReplaced(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(_ *testing.T, w *world) {
		inner, outer := w.chain()
		outer.Close()
		inner.Close()
		w.kill(w.Nodes...)
		w.pass(3 * briefLife)
		w.start(w.Nodes...)
		inner.Start()
		outer.Start()
		w.expectCertified(outer)
	}, briefCertificates)
}

func TestACertificateThatExpiredWhileItsHolderWasCutOffIsRenewed(t *testing.T) {
	t.Parallel()
	for _, holder := range []string{"node-2", "inner", "outer"} {
		t.Run(holder, func(t *testing.T) {
			simulate(t, 3, func(_ *testing.T, w *world) {
				_, outer := w.chain()
				thaw := w.net.Freeze(holder)
				w.pass(3 * briefLife)
				thaw()
				w.expectCertified(outer)
			}, briefCertificates)
		})
	}
}
