package door_test

import (
	"crypto/ed25519"
	"crypto/x509"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/server/door"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// crowd is a Broker without a server, and the issuer of its users.
type crowd struct {
	*testing.T
	*door.Broker
	key      ed25519.PrivateKey
	view     model.View
	verified int
}

func newCrowd(t *testing.T) *crowd {
	c := &crowd{T: t, key: ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))}
	c.view = model.View{Version: 1, Issuers: []model.Issuer{{Name: "shop", Keys: [][]byte{Must(x509.MarshalPKIXPublicKey(c.key.Public()))(t)},
		Put: []string{"state"}, Get: []string{"state"}, UserLimits: model.DefaultUserLimits}}}
	c.Broker = door.NewBroker(door.Config{Now: time.Now, Authenticate: func(text string) (auth.Caller, error) {
		c.verified++
		return auth.VerifyUser(&c.view, text, time.Now())
	}})
	t.Cleanup(c.Close)
	return c
}

func (c *crowd) admit(user int, life time.Duration) *door.Token {
	claims := jwt.MapClaims{"iss": "shop", "sub": fmt.Sprint("user-", user), "exp": time.Now().Add(life).Unix(),
		"ramify": map[string]any{"get": []string{fmt.Sprintf("state/board?topic=user.%d.#", user)}, "put": []string{"state/board"}}}
	text := Must(jwt.NewWithClaims(jwt.SigningMethodEdDSA, claims).SignedString(c.key))(c)
	return Must(c.Admit(c.Context(), text, Patience))(c)
}

func heapInUse() int {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestTokensInUseAreSmallAndOnlyTheLatestUnusedOnesAreKept(t *testing.T) {
	const users, keptUnused = 1500, 1024
	c := newCrowd(t)
	tokens := make([]*door.Token, users)
	before := heapInUse()
	for i := range tokens {
		tokens[i] = c.admit(i, time.Hour)
	}
	each := (heapInUse() - before) / users
	t.Logf("a token takes %d bytes", each)
	if each > 1536 {
		t.Errorf("a token takes %d bytes", each)
	}
	c.Review(&model.View{Version: 2, Issuers: c.view.Issuers})
	if c.verified != users {
		t.Errorf("%d signatures were verified", c.verified)
	}

	done := tokens[0].Keep()
	defer done()
	for _, token := range tokens {
		token.Release()
	}
	for i, token := range tokens {
		if kept := i == 0 || i >= users-keptUnused; kept != (token.Err() == nil) {
			t.Fatalf("token %d gives %v", i, token.Err())
		}
	}
	if got := c.Users(); got != keptUnused+1 {
		t.Errorf("%d users are remembered", got)
	}
}

func TestAnEarlierViewEndsNoToken(t *testing.T) {
	c := newCrowd(t)
	c.view.Version = 3
	token := c.admit(1, time.Hour)
	c.Review(&model.View{Version: 2})
	if err := token.Err(); err != nil {
		t.Errorf("a view from before its issuer gave %v", err)
	}
}

func TestAUserIsRememberedUntilItHasRegainedItsPuts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCrowd(t)
		burst := make([]driver.Message, 2*model.DefaultUserLimits.MaxPutRate)
		token := c.admit(1, time.Second)
		if err := token.AdmitPuts("state/board", burst); err != nil {
			t.Fatal(err)
		}
		token.Release()
		<-token.Context().Done()
		synctest.Wait()
		token = c.admit(1, time.Minute)
		if err := token.AdmitPuts("state/board", burst); !errors.Is(err, leaf.ErrLimit) {
			t.Errorf("a second burst with a new token gave %v", err)
		}
		token.Release()
		time.Sleep(2 * time.Minute)
		if got := c.Users(); got != 0 {
			t.Errorf("%d users are remembered", got)
		}
	})
}
