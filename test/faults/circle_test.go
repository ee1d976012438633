package faults

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/test/support/memnet"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func proxyHost(i int) string { return fmt.Sprint("proxy-", i) }

// addProxies starts so many proxies, in order, each with the parents that upstream gives for its number.
func (w *world) addProxies(count int, upstream func(i int) []string) (proxies []*Proxy, logs []*observer.ObservedLogs) {
	w.T.Helper()
	for i := range count {
		p := w.AddProxy(proxyHost(i), upstream(i)...)
		p.Close()
		core, log := observer.New(zap.WarnLevel)
		p.Config.Logger = zap.New(core)
		p.Start()
		proxies, logs = append(proxies, p), append(logs, log)
	}
	return proxies, logs
}

func TestProxiesInACircleWaitForTheirNodeAndResume(t *testing.T) {
	t.Parallel()
	node := addrOf("node-1")
	before := func(i, count int) string { return addrOf(proxyHost((i + count - 1) % count)) }
	nodeFirst := func(i, count int) []string { return []string{node, before(i, count)} }
	for name, test := range map[string]struct {
		count    int
		upstream func(i, count int) []string
	}{
		"one that names itself":      {1, nodeFirst},
		"two":                        {2, nodeFirst},
		"more than the limit":        {wire.MaxHops + 3, nodeFirst},
		"two that prefer each other": {2, func(i, count int) []string { return []string{before(i, count), node} }},
		"four with one way out": {4, func(i, count int) []string {
			if i == 0 {
				return []string{before(i, count), node}
			}
			return []string{before(i, count)}
		}},
		"five that all name all": {5, func(_, count int) []string {
			all := []string{node}
			for i := range count {
				all = append(all, addrOf(proxyHost(i)))
			}
			return all
		}},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 1, func(t *testing.T, w *world) {
				proxies, logs := w.addProxies(test.count, func(i int) []string { return test.upstream(i, test.count) })
				w.pass(time.Second)
				var clients []*client.Client
				var consumers []*client.Consumer
				for i, proxy := range proxies {
					clients = append(clients, w.behind(proxy, fmt.Sprint("client-", i)))
					consumers = append(consumers, w.Consumer(clients[i], fmt.Sprint(queue, i), client.ConsumerOptions{}))
				}

				w.kill(w.Nodes...)
				var calling sync.WaitGroup
				for _, at := range clients {
					calling.Go(func() {
						if _, err := at.Admin().Status(w.Ctx); err != nil {
							t.Errorf("a call that was made while the node was down gave %v", err)
						}
					})
				}
				time.Sleep(5 * time.Second)
				w.start(w.Nodes...)
				calling.Wait()

				for i, at := range clients {
					w.Put(w.Producer(at, fmt.Sprint(queue, i)), 0, 3)
					w.Same("the messages after the restart", w.Drain(consumers[i], 3), Numbers(0, 3))
					if logs[i].FilterMessageSnippet("circle").Len() == 0 {
						t.Errorf("%s has not logged the circle", proxies[i].Name())
					}
				}
			})
		})
	}
}

func TestProxiesThatNameEachOtherTakeEachOthersWayWhenTheirOwnFails(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(*world){
		"its link is cut": func(w *world) { w.net.Cut(proxyHost(0), anyNode) },
		"its node is cut off": func(w *world) {
			w.net.Cut("node-1", "node-2")
			w.net.Cut("node-1", "node-3")
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 3, func(t *testing.T, w *world) {
				proxies, _ := w.addProxies(2, func(i int) []string { return []string{w.Nodes[i].Addr(), addrOf(proxyHost(1 - i))} })
				at := w.behind(proxies[0], "client")
				p, s := w.Producer(at, queue), w.Consumer(at, queue, client.ConsumerOptions{})
				spoil(w)
				w.pass(5 * time.Second)
				w.Put(p, 0, 10)
				w.Same("the messages", w.Drain(s, 10), Numbers(0, 10))
				Must(at.Admin().Invite(w.Ctx, client.Invitation{Role: "client"}))(t)
			})
		})
	}
}

func TestALongWayRoundIsNoReasonToEndAConsumer(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(t *testing.T, w *world) {
		const count = wire.MaxHops + 2
		proxies, _ := w.addProxies(count, func(i int) []string { return []string{addrOf("node-1"), addrOf(proxyHost((i + count - 1) % count))} })
		at := w.behind(proxies[count-1], "client")
		p, s := w.Producer(at, queue), w.Consumer(at, queue, client.ConsumerOptions{})
		// Each proxy then knows the queue, so the channels go the long way with no call before them.
		for i, proxy := range proxies {
			w.Producer(w.behind(proxy, fmt.Sprint("neighbour-", i)), queue)
		}
		var heals []memnet.Heal
		for i := 1; i < count; i++ {
			heals = append(heals, w.net.Cut(proxyHost(i), anyNode))
		}
		ctx, cancel := context.WithTimeout(w.Ctx, 2*time.Second)
		defer cancel()
		if _, err := at.Admin().Status(ctx); !errors.Is(err, client.ErrUnreachable) || !strings.Contains(err.Error(), "more than 8 proxies") {
			t.Errorf("a call gave %v", err)
		}
		for _, heal := range heals {
			heal()
		}
		w.Put(p, 0, 10)
		w.Same("the messages", w.Drain(s, 10), Numbers(0, 10))
	})
}

func TestAChainThatIsTooLongIsRefused(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		w.Producer(w.Dial(), queue)
		// Neither a spare parent that is down nor the hop of a replica makes the refusal a passing one.
		top := []string{w.ranked(queue)[1].Addr(), addrOf("absent")}
		proxies, _ := w.addProxies(wire.MaxHops+1, func(i int) []string {
			if i == 0 {
				return top
			}
			return []string{addrOf(proxyHost(i - 1))}
		})
		w.Put(w.Producer(w.behind(proxies[wire.MaxHops-2], "near"), queue), 0, 1)
		_, channelErr := w.behind(proxies[wire.MaxHops-1], "far").Producer(w.Ctx, queue, client.ProducerOptions{})
		_, callErr := w.behind(proxies[wire.MaxHops], "farther").Admin().Status(w.Ctx)
		for _, err := range []error{channelErr, callErr} {
			if !errors.Is(err, client.ErrLimit) || !strings.Contains(err.Error(), "shorten the chain") {
				t.Errorf("got %v", err)
			}
		}
	})
}

func TestProxiesInACircleFollowASecondFounding(t *testing.T) {
	t.Parallel()
	simulateInit(t, func(_ *testing.T, u *unattended) {
		u.found()
		var proxies []*Proxy
		for i := range 2 {
			p := u.AddProxy(proxyHost(i))
			p.Close()
			p.Config.Join, p.Config.Upstream = u.tokens[auth.RoleProxy], []string{addrOf(peerHosts[i]), addrOf(proxyHost(1 - i))}
			p.Start()
			proxies = append(proxies, p)
		}
		u.pass(time.Second)
		u.empty(peerHosts...)
		u.found()
		for i, proxy := range proxies {
			u.Put(u.Producer(u.behind(proxy, "client"), queue), i, i+1)
		}
	})
}
