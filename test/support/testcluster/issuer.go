package testcluster

import (
	"crypto"
	"maps"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/net/auth"
)

// Issuer is an application's backend, which signs tokens for its users.
type Issuer struct {
	// Settings has the public key, for a test that adds the issuer again.
	Settings client.IssuerSettings
	cluster  *Cluster
	key      crypto.PrivateKey
}

// AddIssuer adds an issuer with a new key, beside any that the settings have.
func (c *Cluster) AddIssuer(settings client.IssuerSettings) *Issuer {
	c.T.Helper()
	public, private, err := auth.NewIssuerKeys()
	c.Check(err)
	settings.Keys = append(settings.Keys, public)
	Must(c.Admin.AddIssuer(c.Ctx, settings))(c.T)
	return &Issuer{settings, c, Must(jwt.ParseEdPrivateKeyFromPEM([]byte(private)))(c.T)}
}

// Token signs a user's token that lasts for an hour.
func (i *Issuer) Token(user string, get, put []string) string {
	return i.Sign(jwt.MapClaims{"sub": user, "ramify": map[string]any{"get": get, "put": put}})
}

// Sign signs some claims. Unless they say otherwise, the token is this issuer's and lasts for an hour.
func (i *Issuer) Sign(claims map[string]any) string {
	all := jwt.MapClaims{"iss": i.Settings.Name, "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(all, claims)
	return Must(jwt.NewWithClaims(jwt.SigningMethodEdDSA, all).SignedString(i.key))(i.cluster.T)
}
