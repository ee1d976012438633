package process

import (
	"crypto/ed25519"
	"errors"
	"io"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// newMember makes a proxy whose clock shows noon, and returns a token that expires after some time.
func newMember(t *testing.T) (p *Process, tokenFor func(time.Duration) string) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	authority, err := auth.NewAuthority(noon)
	must(err)
	public, key, err := ed25519.GenerateKey(nil)
	must(err)
	certificate, err := authority.Certify(auth.Member{Role: auth.RoleProxy, Name: "p"}, public, noon)
	must(err)
	p = New(zap.NewNop())
	p.Identity, err = auth.NewIdentity(authority.Trust(), key, certificate)
	must(err)
	p.Clock = func() Clock { return Clock{Now: noon, Checked: true} }
	return p, func(lasts time.Duration) string {
		text, _, err := authority.Sign(auth.Token{Role: auth.RoleClient, Issued: noon, Expires: noon.Add(lasts)})
		must(err)
		return text
	}
}

func TestATokenWhoseRevocationMayBeForgottenIsRefusedWhereTheClockIsBehind(t *testing.T) {
	p, tokenFor := newMember(t)
	p.Publish(&model.View{Version: 1, ExpiredThrough: noon.Add(time.Hour)})
	for lasts, want := range map[time.Duration]error{time.Hour: auth.ErrExpiredInView, time.Hour + time.Second: nil} {
		if _, err := p.Authenticate(tokenFor(lasts)); !errors.Is(err, want) {
			t.Errorf("a token for %v gave %v", lasts, err)
		}
	}
}

func TestOnlyACheckedClockRefusesATokenForGood(t *testing.T) {
	p, tokenFor := newMember(t)
	for checked, want := range map[bool]model.Code{true: model.CodeUnauthorized, false: model.CodeUnavailable} {
		p.Clock = func() Clock { return Clock{Now: noon.Add(48 * time.Hour), Checked: checked} }
		if _, err := p.Authenticate(tokenFor(time.Hour)); err == nil || model.AsError(err).Code != want {
			t.Errorf("with Checked %v, an expired token gave %v", checked, err)
		}
	}
}

func TestAnOlderViewNeverReplacesALaterOne(t *testing.T) {
	p := New(zap.NewNop())
	p.Publish(&model.View{Version: 2})
	<-p.ViewChanged()
	p.Publish(&model.View{Version: 1})
	if p.View().Version != 2 || len(p.ViewChanged()) > 0 {
		t.Errorf("the view has version %d, with %d signals", p.View().Version, len(p.ViewChanged()))
	}
}

func TestAFailureEndsAWaitAndIsStillDelivered(t *testing.T) {
	p := New(zap.NewNop())
	p.Fail(io.EOF)
	p.Fail(io.ErrClosedPipe)
	if p.Await(t.Context(), func() bool { return false }) {
		t.Error("the wait succeeded")
	}
	select {
	case reason := <-p.Failed():
		if !errors.Is(reason, io.EOF) {
			t.Errorf("the reason is %v, and not the first", reason)
		}
	default:
		t.Error("the wait has swallowed the reason")
	}
}
