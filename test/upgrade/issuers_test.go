//go:build unix

package upgrade

import (
	"net/http"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/ports"
	"github.com/ramify-mq/ramify/test/support/program"
)

// wantIssuersRefused is for a cluster that still has an old node, which would stop at either command.
func (c *cluster) wantIssuersRefused(upgraded *launch.Process) {
	at, err := c.Dial(c.ctx, upgraded.Addr)
	c.must(err)
	defer at.Close()
	public, _, err := auth.NewIssuerKeys()
	c.must(err)
	_, err = at.Admin().AddIssuer(c.ctx, client.IssuerSettings{Name: "shop", Keys: []string{public}})
	c.wantVersionRefusal("an issuer beside an old node", err)
	c.wantVersionRefusal("the removal of an issuer beside an old node", at.Admin().RemoveIssuer(c.ctx, "shop"))
}

// addIssuer also shows that a proxy of the first release goes on working, and refuses the issuer's tokens.
func (c *cluster) addIssuer(node *launch.Process) {
	c.t.Helper()
	key, err := jwt.ParseEdPrivateKeyFromPEM([]byte(c.run(program.Path, "issuer", "add", "shop", "--get", "broadcast", "--server", node.Addr)))
	c.must(err)
	claims := jwt.MapClaims{"iss": "shop", "sub": "ann", "exp": time.Now().Add(time.Hour).Unix(), "ramify": map[string]any{"get": []string{"broadcast"}}}
	ofUser, err := jwt.NewWithClaims(jwt.SigningMethodEdDSA, claims).SignedString(key)
	c.must(err)

	door := ports.For(c.t)
	old, err := c.AddProxy(c.ctx, launch.ProxyConfig{Flags: []string{"--http", door}})
	c.must(err)
	// A get with a field that is not known stores nothing, and is read only after its token has been accepted.
	for token, want := range map[string]int{ofUser: http.StatusUnauthorized, c.clientToken: http.StatusBadRequest} {
		request, err := http.NewRequestWithContext(c.ctx, http.MethodPost, "http://"+door+"/v1/queues/priority/jobs/get", strings.NewReader(`{"unknown":1}`))
		c.must(err)
		request.Header.Set("Authorization", "Bearer "+token)
		request.Close = true
		response, err := http.DefaultClient.Do(request)
		c.must(err)
		response.Body.Close()
		if response.StatusCode != want {
			c.t.Errorf("the old proxy answered %s, want %d", response.Status, want)
		}
	}
	c.must(old.Terminate())
}
