package admin

import (
	"errors"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
)

type hostAt struct {
	Host
	now  time.Time
	view *model.View
}

func (h hostAt) Clock() Clock      { return Clock{Now: h.now, Checked: true} }
func (h hostAt) View() *model.View { return h.view }

func TestATokenWhoseRevocationMayBeForgottenIsRefusedWhereTheClockIsBehind(t *testing.T) {
	noon := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	authority, err := auth.NewAuthority(noon)
	if err != nil {
		t.Fatal(err)
	}
	d := &Desk{Trust: authority.Trust(), Host: hostAt{now: noon, view: &model.View{ExpiredThrough: noon.Add(time.Hour)}}}
	for lasts, want := range map[time.Duration]error{time.Hour: errExpired, time.Hour + time.Second: nil} {
		text, _, err := authority.Sign(auth.Token{Role: auth.RoleClient, Issued: noon, Expires: noon.Add(lasts)})
		if err == nil {
			_, err = d.CheckToken(text)
		}
		if !errors.Is(err, want) {
			t.Errorf("a token for %v gave %v", lasts, err)
		}
	}
}
