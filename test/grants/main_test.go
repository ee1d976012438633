// Package grants tries each kind of grant at each entrance, on real sockets. What an older release makes of them is in package upgrade.
package grants

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/server"
	"github.com/ramify-mq/ramify/test/support/program"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestMain(m *testing.M) { program.InProcess(m) }

const broadcast, stream, state, jobs = "broadcast/board", "stream/board", "state/board", "priority/board"

// topics is in the order in which they are put. Each holder's own come last, so whoever has got those has been passed all the others.
var topics = []string{"user.8.score", "user.70.score", "", "public.news", "user.7.name", "user.7.score"}

// site is a node, and a proxy at which the users come in. The proxy's Redis door has the broadcast, and the node's has the stream.
type site struct {
	*Cluster
	proxy *server.Proxy
}

func newSite(t *testing.T) site {
	t.Parallel()
	c := Start(t, 1, func(config *server.NodeConfig) { config.Redis, config.RedisQueue = "127.0.0.1:0", stream })
	settings := server.Settings{Name: "edge", Listen: "127.0.0.1:0", HTTP: "http://127.0.0.1:0", Redis: "127.0.0.1:0", RedisQueue: broadcast}
	proxy := Must(server.StartProxy(c.Ctx, server.ProxyConfig{Config: server.Config{Settings: settings, Join: c.Invite("proxy")}}))(t)
	t.Cleanup(proxy.Close)
	s := site{c, proxy}
	for _, queue := range []string{broadcast, stream, state, jobs} {
		s.putTopics(queue)
	}
	return s
}

// putTopics puts one message for each topic, which is also its body.
func (s site) putTopics(queue string) {
	producer := s.Producer(s.Dial(), queue)
	for _, topic := range topics {
		Must(producer.PutAsync(s.Ctx, client.Message{Topic: topic, Key: "k", Body: []byte(topic)}))(s.T)
	}
	s.Check(producer.Flush(s.Ctx))
}

// grantsOf spells out some forms for each of the modes' domains, which take the place of a D.
func grantsOf(forms string) (grants []string) {
	for form := range strings.FieldsSeq(forms) {
		for _, domain := range []string{"broadcast", "stream", "state", "priority"} {
			grants = append(grants, strings.Replace(form, "D", domain, 1))
		}
	}
	return grants
}

func (s site) invite(forms string) string {
	return Must(s.Admin.Invite(s.Ctx, client.Invitation{Role: "client", Put: grantsOf(forms), Get: grantsOf(forms)}))(s.T)
}

// holder is a token, and what it should be able to do in each of the four queues.
type holder struct {
	name, token string
	endUser     bool
	topics      []string
}

func (h holder) hasWholeQueue() bool { return len(h.topics) == len(topics) }

// holders has each kind of grant in an invited token and in an end user's, and tokens that are wider than their issuer.
func (s site) holders() (all []holder) {
	const own, ownAndPublic = "D/board?topic=user.7.#", "D/board?topic=user.7.# D/board?topic=public.#"
	issuer := func(name, forms string) *Issuer {
		return s.AddIssuer(client.IssuerSettings{Name: name, Put: grantsOf(forms), Get: grantsOf(forms)})
	}
	addUser := func(of *Issuer, forms string, topics []string) {
		name := "a user of " + of.Settings.Name + " with " + forms
		all = append(all, holder{name, of.Token(name, grantsOf(forms), grantsOf(forms)), true, topics})
	}
	wide, narrow := issuer("wide", "D"), issuer("narrow", "D/board?topic=user.7.*")
	for forms, granted := range map[string][]string{
		"D": topics, "D/board": topics, ownAndPublic: topics[3:], own: topics[4:], "D/other D/boar?topic=#": nil, "D-other": nil,
	} {
		all = append(all, holder{forms, s.invite(forms), false, granted})
		addUser(wide, forms, granted)
	}
	addUser(wide, "", nil)
	addUser(narrow, "D", topics[4:])
	addUser(narrow, "D/board?topic=#.score", topics[5:])
	addUser(narrow, "D/board?topic=user.8.#", nil)
	addUser(issuer("empty", ""), "D", nil)
	return all
}

// wantAllowed fails the test unless what is allowed has worked, and anything else was forbidden.
func (s site) wantAllowed(what string, allowed bool, err error) {
	s.T.Helper()
	if allowed && err != nil || !allowed && !errors.Is(err, client.ErrForbidden) {
		s.T.Errorf("%s gave %v, and allowed is %v", what, err, allowed)
	}
}

func common(a, b []string) []string {
	return slices.DeleteFunc(slices.Clone(a), func(topic string) bool { return !slices.Contains(b, topic) })
}
