package link

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/internal/wire"
)

func TestALaterDiallerIsWelcomedAtOurVersionAndALaterServerIsRefusedByName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := transport.Pipe()
		defer accept(far, nil).Close()
		frames := make(chan wire.Frame, 1)
		started(near, false, Memory{}, func(_ *Link, f wire.Frame) error {
			frames <- f
			return nil
		}).Send(&wire.Hello{Version: wire.Version + 1, Features: []string{"unheard-of"}})
		if welcome := (<-frames).(*wire.Welcome); welcome.Error != nil || welcome.Version != wire.Version {
			t.Errorf("a later dialler got %+v", welcome)
		}

		near, far = transport.Pipe()
		started(far, true, Memory{}, func(l *Link, _ wire.Frame) error {
			l.Send(&wire.Welcome{Version: wire.Version + 1})
			return nil
		})
		if _, err := greet(t.Context(), newLink(near, nil, false, Memory{}), wire.Hello{}, nil); err == nil || model.AsError(err).Code != model.CodeVersion {
			t.Errorf("a later server gave %v", err)
		}
	})
}

// certified is a connection whose far end has shown a certificate.
type certified struct {
	transport.Conn
	role auth.Role
}

func (c certified) Peer() (auth.Member, bool) { return auth.Member{Role: c.role}, true }

func TestOnlyANodeMaySendALargeFrameOfAKindThatOthersNeverSend(t *testing.T) {
	for _, role := range []auth.Role{auth.RoleNode, auth.RoleProxy} {
		synctest.Test(t, func(t *testing.T) {
			near, far := transport.Pipe()
			parent := accept(certified{far, role}, nil)
			child, err := greet(t.Context(), newLink(near, nil, false, Memory{}), wire.Hello{}, nil)
			if err != nil {
				t.Fatal(err)
			}
			child.Send(&wire.View{Nodes: []model.Node{{Name: strings.Repeat("x", 100<<10)}}})
			synctest.Wait()
			child.Close()
			if err := parent.Wait(); errors.Is(err, wire.ErrMalformed) == (role == auth.RoleNode) {
				t.Errorf("the link of a %s ended with %v", role, err)
			}
		})
	}
}

func TestANodesTokenIsNotSentToAFarEndThatShowsNoCertificate(t *testing.T) {
	authority, err := auth.NewAuthority(time.Now())
	if err != nil {
		t.Fatal(err)
	}
	for _, role := range []auth.Role{auth.RoleNode, auth.RoleProxy, auth.RoleClient, auth.RoleAdmin} {
		token, _, err := authority.Sign(auth.Token{Role: role, Issued: time.Now()})
		if err != nil {
			t.Fatal(err)
		}
		near, _ := transport.Pipe()
		if err := checkTokenRecipient(token, "unix://s", unixLike{near}); (err != nil) != (role == auth.RoleNode) {
			t.Errorf("a token for the role %s gave %v", role, err)
		}
	}
}

type unixLike struct{ transport.Conn }

func (unixLike) Kind() string { return transport.KindUnix }
