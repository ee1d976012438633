package faults

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/server"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

const day = 24 * time.Hour

// hostClock is the wall clock of one host, which a test can make wrong.
type hostClock struct{ ahead atomic.Int64 }

func (c *hostClock) now() time.Time           { return time.Now().Add(time.Duration(c.ahead.Load())) }
func (c *hostClock) setAhead(d time.Duration) { c.ahead.Store(int64(d)) }

func (c *hostClock) on(host string) tuning {
	return func(config *server.NodeConfig) {
		if hostOf(config.Listen) == host {
			config.WallClock = c.now
		}
	}
}

// visit connects with a token, and says why that failed.
func (w *world) visit(addr, token string) error {
	c, err := client.Dial(w.From("visitor"), client.Config{Token: token, Addrs: []string{addr}})
	if err == nil {
		c.Close()
	}
	return err
}

func TestEverybodyCanConnectAfterANodesClockWasAhead(t *testing.T) {
	t.Parallel()
	var clock hostClock
	simulate(t, 1, func(_ *testing.T, w *world) {
		node, earlier := w.Nodes[0], w.AddProxy("earlier")
		clock.setAhead(20 * day)
		w.kill(node)
		w.start(node)
		meanwhile := w.AddProxy("meanwhile")
		w.pass(2 * time.Second)
		clock.setAhead(0)
		w.pass(2 * time.Second)
		for _, addr := range []string{node.Addr(), earlier.Addr(), meanwhile.Addr()} {
			Must(w.net.Host("visitor").Dial(w.Ctx, addr, auth.ClientTLS(Must(auth.ParseToken(w.Token))(w.T).Fingerprint, nil)))(w.T).Close()
		}
		w.expectCertified(meanwhile)
	}, clock.on("node-1"))
}

func TestOneWrongClockNeitherEndsNorRevivesATokenAndIsNamed(t *testing.T) {
	t.Parallel()
	for direction, ahead := range map[string]time.Duration{"ahead of": 40 * day, "behind": -40 * day} {
		t.Run(direction, func(t *testing.T) {
			var clock hostClock
			simulate(t, 3, func(t *testing.T, w *world) {
				invite := func(by client.Admin, lasts time.Duration) string {
					return Must(by.Invite(w.Ctx, client.Invitation{Role: "client", Expires: lasts}))(t)
				}
				good, revoked, brief := invite(w.Admin, day), invite(w.Admin, day), invite(w.Admin, time.Second)
				w.Check(w.Admin.RevokeToken(w.Ctx, revoked))
				w.pass(3 * time.Second)

				wrong := w.Nodes[0]
				clock.setAhead(ahead)
				w.kill(wrong)
				w.start(wrong)
				proxy := w.AddProxy("proxy", wrong.Addr())
				atWrong := w.Dial(wrong.Addr()).Admin()
				later := invite(atWrong, day)
				if lasts := time.Until(Must(auth.ParseToken(later))(t).Expires); (lasts - day).Abs() > time.Minute {
					t.Errorf("a token for a day lasts %v", lasts)
				}
				w.AwaitHealth()
				for _, n := range w.Nodes {
					if err := errors.Join(w.visit(n.Addr(), good), w.visit(n.Addr(), later)); err != nil {
						t.Errorf("%s refuses a good token: %v", n.Name(), err)
					}
					if !errors.Is(w.visit(n.Addr(), revoked), client.ErrUnauthorized) || !errors.Is(w.visit(n.Addr(), brief), client.ErrUnauthorized) {
						t.Errorf("%s takes a token that was revoked or has expired", n.Name())
					}
				}
				w.Check(w.visit(proxy.Addr(), good))
				if !errors.Is(w.visit(proxy.Addr(), brief), client.ErrUnauthorized) {
					t.Error("the proxy takes a token that has expired")
				}
				id := Must(auth.ParseToken(good))(t).ID
				if !slices.ContainsFunc(Must(atWrong.Tokens(w.Ctx))(t), func(token client.TokenInfo) bool { return token.ID == id }) {
					t.Error("a good token is not listed")
				}

				for _, asked := range []client.Admin{atWrong, w.Dial(w.Nodes[1].Addr()).Admin()} {
					if got := clockWarnings(w, asked); len(got) != 1 || !strings.Contains(got[0].Detail, "node node-1 is 960h0m0s "+direction) {
						t.Errorf("the warnings are %+v", got)
					}
				}
				clock.setAhead(time.Second)
				if got := clockWarnings(w, atWrong); len(got) > 0 {
					t.Errorf("one second gives %+v", got)
				}
			}, clock.on("node-1"))
		})
	}
}

func clockWarnings(w *world, asked client.Admin) []client.Warning {
	return slices.DeleteFunc(Must(asked.Status(w.Ctx))(w.T).Warnings, func(warning client.Warning) bool { return warning.Kind != client.WarnWrongClock })
}

func TestALoneNodeForgetsNoTokenWhileItsClockIsAhead(t *testing.T) {
	t.Parallel()
	var clock hostClock
	simulate(t, 1, func(t *testing.T, w *world) {
		forADay := client.Invitation{Role: "client", Expires: day}
		good, revoked := Must(w.Admin.Invite(w.Ctx, forADay))(t), Must(w.Admin.Invite(w.Ctx, forADay))(t)
		w.Check(w.Admin.RevokeToken(w.Ctx, revoked))
		clock.setAhead(3 * day)
		w.Invite("client")
		clock.setAhead(0)
		if err := w.visit(w.Nodes[0].Addr(), revoked); !errors.Is(err, client.ErrUnauthorized) {
			t.Errorf("the revoked token gave %v", err)
		}
		w.Check(w.visit(w.Nodes[0].Addr(), good))
		w.Check(w.Admin.RevokeToken(w.Ctx, Must(auth.ParseToken(good))(t).ID))
	}, clock.on("node-1"))
}

func TestOfTwoClocksTheWrongOneMisleadsNoOtherServer(t *testing.T) {
	t.Parallel()
	for _, nodes := range []int{2, 3} {
		for _, ahead := range []time.Duration{40 * day, -40 * day} {
			t.Run(fmt.Sprint(nodes, " nodes, by ", ahead), func(t *testing.T) {
				var clock hostClock
				simulate(t, nodes, func(t *testing.T, w *world) {
					right, proxy := w.Nodes[0], w.AddProxy("proxy")
					brief := Must(w.Admin.Invite(w.Ctx, client.Invitation{Role: "client", Expires: time.Second}))(t)
					w.kill(w.Nodes[2:]...)
					w.pass(70 * time.Second)
					clock.setAhead(ahead)
					w.pass(20 * time.Second)
					later := Must(w.Dial(right.Addr()).Admin().Invite(w.Ctx, client.Invitation{Role: "client", Expires: day}))(t)
					if lasts := time.Until(Must(auth.ParseToken(later))(t).Expires); (lasts - day).Abs() > time.Minute {
						t.Errorf("a token for a day lasts %v", lasts)
					}
					for _, addr := range []string{right.Addr(), proxy.Addr()} {
						if expired, good := w.visit(addr, brief), w.visit(addr, later); !errors.Is(expired, client.ErrUnauthorized) || good != nil {
							t.Errorf("at %s, an expired token gives %v, and a good one %v", addr, expired, good)
						}
					}
				}, clock.on("node-2"))
			})
		}
	}
}
