//go:build unix

package behaviours

import (
	"context"
	"fmt"
	"path"
	"reflect"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	"github.com/ramify-mq/ramify/test/support/program"
)

const (
	// patience bounds a whole test. Only one that is failing gets near it.
	patience     = 5 * time.Minute
	pollInterval = 50 * time.Millisecond
)

// site is the cluster of one test, which all languages share.
type site struct {
	cluster *launch.Cluster
	ctx     context.Context
	// token is the actors'.
	token string
	// observer is the test's own client. It is connected to the nodes, with an admin's token.
	observer *client.Client
	// proxy has the actors. spare is down until a fault needs it, and then the two swap.
	proxy, spare *launch.Process
	proxyAddrs   []string
}

// scene is a site as one test or subtest uses it.
type scene struct {
	*testing.T
	*site
	// These are set in the subtest of a language. No other has the same label.
	language language
	label    string
	meeting  *meeting

	producers map[string]*client.Producer
}

// startSite runs a cluster with a proxy. A test that kills no node needs only one.
func startSite(t *testing.T, nodes int) *scene {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	s := &scene{T: t, site: &site{ctx: ctx}}
	var err error
	s.cluster, err = launch.Start(ctx, launch.Config{Binary: program.Path, Dir: t.TempDir(), Nodes: nodes})
	s.must(err)
	t.Cleanup(func() {
		s.cluster.Close()
		if t.Failed() {
			for _, p := range s.cluster.Processes() {
				t.Logf("the log of %s ends:\n%s", p.Name, p.LogTail())
			}
		}
	})
	s.observer, err = s.cluster.Dial(ctx, overTLS(launch.Addrs(s.cluster.Nodes))...)
	s.must(err)
	t.Cleanup(func() { s.observer.Close() })
	s.token, err = s.observer.Admin().Invite(ctx, client.Invitation{Role: "client"})
	s.must(err)
	s.proxy, err = s.cluster.AddProxy(ctx, launch.ProxyConfig{})
	s.must(err)
	s.spare, err = s.cluster.AddProxy(ctx, launch.ProxyConfig{})
	s.must(err)
	s.spare.Kill()
	s.proxyAddrs = launch.Addrs(s.cluster.Proxies)
	return s
}

// inEachLanguage runs a subtest for each language, all at the same time, with one node.
func inEachLanguage(t *testing.T, behaviour func(*scene)) {
	t.Parallel()
	startSite(t, 1).runTogether(map[string]func(*scene){"": behaviour})
}

// runTogether runs a subtest for each behaviour and language, all at the same time. They share the site and its faults.
func (s *scene) runTogether(behaviours map[string]func(*scene)) {
	together := &meeting{expected: len(behaviours) * len(languages)}
	var running sync.WaitGroup
	for name, behaviour := range behaviours {
		for _, l := range languages {
			running.Go(func() {
				defer together.leave()
				s.Run(path.Join(name, l.name), func(t *testing.T) {
					behaviour(&scene{T: t, site: s.site, language: l, label: l.name + name, meeting: together})
				})
			})
		}
	}
	running.Wait()
}

func (s *scene) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *scene) same(what string, got, want any) {
	s.Helper()
	if !reflect.DeepEqual(got, want) {
		s.Fatalf("%s: got %.2000s, want %.2000s", what, fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
}

func (s *site) poll(done func() bool) error {
	for !done() {
		select {
		case <-s.ctx.Done():
			return s.ctx.Err()
		case <-time.After(pollInterval):
		}
	}
	return nil
}

func (s *scene) await(what string, done func() bool) {
	s.Helper()
	if s.poll(done) != nil {
		s.Fatalf("gave up waiting until %s", what)
	}
}

// queue names this subtest's queue in a domain.
func (s *scene) queue(domain string) string { return domain + "/" + s.label }

// queueWith is queue, in a new domain.
func (s *scene) queueWith(settings client.DomainSettings) string {
	s.Helper()
	settings.Name += "-" + s.label
	_, err := s.observer.Admin().ApplyDomain(s.ctx, settings)
	s.must(err)
	return s.queue(settings.Name)
}

func (s *scene) info(queue string) client.QueueInfo {
	s.Helper()
	info, err := s.observer.Admin().Queue(s.ctx, queue)
	s.must(err)
	return info
}

// app describes the one app of a priority queue.
func (s *scene) app(queue string) client.AppInfo {
	s.Helper()
	return s.info(queue).Apps[0]
}

func (s *scene) awaitBacklog(queue string, lag, held int) {
	s.Helper()
	s.await(fmt.Sprintf("%s has a lag of %d with %d held", queue, lag, held), func() bool {
		app := s.app(queue)
		return app.Lag == lag && app.Held == held
	})
}

// producer is the observer's.
func (s *scene) producer(queue string) *client.Producer {
	s.Helper()
	if s.producers == nil {
		s.producers = map[string]*client.Producer{}
	}
	if s.producers[queue] == nil {
		opened, err := s.observer.Producer(s.ctx, queue, client.ProducerOptions{})
		s.must(err)
		s.producers[queue] = opened
	}
	return s.producers[queue]
}

// store has the observer put messages, and waits until they are stored.
func (s *scene) store(queue string, messages ...message) {
	s.Helper()
	for _, m := range messages {
		_, err := s.producer(queue).PutAsync(s.ctx, m.forClient())
		s.must(err)
	}
	s.must(s.producer(queue).Flush(s.ctx))
}

func text(body string) message { return message{Body: []byte(body)} }

// numbered is messages whose bodies count from first up to, and without, end.
func numbered(first, end int) (messages []message) {
	for n := first; n < end; n++ {
		messages = append(messages, text(strconv.Itoa(n)))
	}
	return messages
}
