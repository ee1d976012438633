//go:build unix

package chaos

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/test/support/history"
)

// route is how a client reaches the cluster.
type route struct {
	// via is in order of preference. Without it the client uses any node.
	via     []string
	scheme  string
	timeout time.Duration
}

var (
	direct      = route{}
	directTLS   = route{via: nodeNames, scheme: "tls://"}
	oneProxy    = route{via: []string{"proxy-1"}}
	twoProxies  = route{via: []string{"proxy-2"}}
	otherBranch = route{via: []string{"proxy-3"}, scheme: "tls://"}
	// restless changes its branch at the least delay, so that its old path and its new one overlap.
	restless = route{via: []string{"proxy-3", "proxy-2", "node-1"}, timeout: 500 * time.Millisecond}
)

// load is the clients of a run.
type load struct {
	// meanPause is between two bursts of a producer.
	meanPause    time.Duration
	random       *rand.Rand
	clients      []*client.Client
	producers    []*producer
	storedQueues []string
	apps         map[string]*history.App
	broadcasts   []*broadcast
	tally        tally

	// A producer has mu for reading from its look at held until it has counted its put.
	mu   sync.RWMutex
	held bool
}

type broadcast struct {
	prober      *producer
	subscribers []*subscriber
}

type tally struct {
	confirmed, unknown, deliveries, committedAcks, received, gaps atomic.Int64
}

func (t *tally) String() string {
	return fmt.Sprintf("%d puts confirmed, %d broadcasts unknown; %d deliveries, %d acks awaited; %d broadcasts received, %d gaps",
		t.confirmed.Load(), t.unknown.Load(), t.deliveries.Load(), t.committedAcks.Load(), t.received.Load(), t.gaps.Load())
}

// startLoad opens enough queues for every node to be a primary, and returns with the producers running.
func (r *run) startLoad(meanPause time.Duration) {
	r.load.meanPause = meanPause
	r.load.random, r.load.apps = rand.New(rand.NewPCG(r.seed, 1)), map[string]*history.App{}
	r.load.hold()
	r.startPriority("priority/jobs", twoProxies, restless)
	r.startFanout("fanout/orders", direct, twoProxies)
	r.startBroadcast("broadcast/prices", oneProxy, restless)
	r.startPriority("priority/mail", directTLS, oneProxy)
	r.startFanout("fanout/payments", restless, otherBranch)
	r.startBroadcast("broadcast/alerts", direct, otherBranch)
	r.load.resume()
}

func (r *run) startPriority(name string, producers ...route) {
	q := r.addStoredQueue(name)
	app := r.addApp(name, q, "", selection{})
	r.startConsumer(app, consumer{name: "active", route: twoProxies, priority: 10, window: 40, awaitsAcks: true})
	r.startConsumer(app, consumer{name: "standby", route: otherBranch, priority: 1, releases: true})
	r.startConsumer(app, consumer{name: "visitor", route: restless, priority: 10, window: 5, leavesAfter: 30})
	r.startProducers(name, q, producers)
}

func (r *run) startFanout(name string, producers ...route) {
	q := r.addStoredQueue(name)
	r.startConsumer(r.addApp(name, q, "ledger", selection{}), consumer{name: "alone", route: restless, awaitsAcks: true, alone: true})
	r.startConsumer(r.addApp(name, q, "review", large), consumer{name: "alone", route: direct, window: 100, awaitsAcks: true, alone: true})

	shipping := r.addApp(name, q, "shipping", selection{})
	r.startConsumer(shipping, consumer{name: "large", route: twoProxies, wants: large, releases: true})
	r.startConsumer(shipping, consumer{name: "small", route: twoProxies, wants: small, window: 20})
	r.startConsumer(shipping, consumer{name: "european", route: otherBranch, wants: european, leavesAfter: 100})
	r.startProducers(name, q, producers)
}

func (r *run) startBroadcast(name string, producers ...route) {
	q := r.history.Broadcast(name)
	r.load.broadcasts = append(r.load.broadcasts, &broadcast{
		prober: r.openProducer(name, q, direct),
		subscribers: []*subscriber{
			r.startSubscriber(name, q, direct, selection{}),
			r.startSubscriber(name, q, twoProxies, selection{}),
			r.startSubscriber(name, q, twoProxies, european),
			r.startSubscriber(name, q, otherBranch, large),
			r.startSubscriber(name, q, restless, selection{}),
		},
	})
	r.startProducers(name, q, producers)
}

func (r *run) addStoredQueue(name string) *history.Queue {
	r.load.storedQueues = append(r.load.storedQueues, name)
	q := r.history.Queue(name)
	// This takes proberID, whose messages are all alike.
	q.Producer()
	return q
}

// dial gives each producer, consumer and subscriber a connection of its own.
func (r *run) dial(name string, by route) *client.Client {
	config := client.Config{Token: r.cluster.AdminToken, Timeout: by.timeout, Name: name}
	for _, server := range by.via {
		config.Addrs = append(config.Addrs, by.scheme+r.servers[server].Addr)
	}
	c, err := client.Dial(r.ctx, config)
	r.must(err)
	r.load.clients = append(r.load.clients, c)
	return c
}

// hold returns when no more puts will begin.
func (l *load) hold() { l.setHeld(true) }

func (l *load) resume() { l.setHeld(false) }

func (l *load) setHeld(held bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.held = held
}

func (l *load) closeClients() {
	var closing sync.WaitGroup
	for _, c := range l.clients {
		closing.Go(func() { c.Close() })
	}
	closing.Wait()
}
