package client

import (
	"context"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/wire"
)

// IssuerSettings describes an issuer: an application that signs tokens for its own users, with any JWT library.
// Those tokens work at the HTTP, WebSocket and Redis doors, and never have more rights than the issuer.
type IssuerSettings struct {
	_ extensible

	// Name is what its tokens give as "iss".
	Name string
	// Keys has one public key, or two while one replaces the other. Each is the PEM of a key or of a certificate,
	// for Ed25519, P-256, or RSA of 2,048 to 4,096 bits.
	Keys []string
	// Put and Get are grants, as in an Invitation, but an empty list grants nothing.
	Put, Get []string
	// Coherent lets its users be coherent subscribers, for whom writers may have to wait.
	Coherent bool
	// The limits hold for each user at each server. 0 stands for the defaults: 100 subscriptions,
	// 20 messages a second, and 64 KiB.
	MaxSubscriptions, MaxPutRate, MaxMessageSize int
}

// Issuer is an issuer that the cluster has. Its fields are those of IssuerSettings, with the defaults filled in.
type Issuer struct {
	_ extensible

	Name             string      `json:"name"`
	Keys             []IssuerKey `json:"keys"`
	Put              []string    `json:"put"`
	Get              []string    `json:"get"`
	Coherent         bool        `json:"coherent"`
	MaxSubscriptions int         `json:"max_subscriptions"`
	MaxPutRate       int         `json:"max_put_rate"`
	MaxMessageSize   int         `json:"max_message_size"`
}

// IssuerKey describes a public key.
type IssuerKey struct {
	_ extensible

	// Type is "Ed25519", "P-256", or "RSA-" and the number of bits.
	Type string `json:"type"`
	// SHA256 is the hash of the key's DER form (SubjectPublicKeyInfo), in hexadecimal.
	SHA256 string `json:"sha256"`
}

// AddIssuer adds an issuer, or replaces all of the one that has its name. Tokens whose key it leaves out end,
// and users whose rights or limits change are made to reconnect. A private key is refused, and is never sent.
func (a Admin) AddIssuer(ctx context.Context, settings IssuerSettings) (Issuer, error) {
	issuer := model.Issuer{Name: settings.Name, Put: settings.Put, Get: settings.Get, UserLimits: model.UserLimits{Coherent: settings.Coherent,
		MaxSubscriptions: settings.MaxSubscriptions, MaxPutRate: settings.MaxPutRate, MaxMessageSize: settings.MaxMessageSize}}
	for i, text := range settings.Keys {
		der, err := auth.ReadIssuerKey(text)
		if err != nil {
			return Issuer{}, leaf.Refusal(model.CodeInvalid, "Keys[%d]: %v", i, err)
		}
		issuer.Keys = append(issuer.Keys, der)
	}
	return call[Issuer](ctx, a.client, wire.MethodIssuerAdd, issuer)
}

// Issuers lists the issuers by name.
func (a Admin) Issuers(ctx context.Context) ([]Issuer, error) {
	return call[[]Issuer](ctx, a.client, wire.MethodIssuers, struct{}{})
}

// RemoveIssuer removes an issuer. Its tokens stop working, and their connections close.
func (a Admin) RemoveIssuer(ctx context.Context, name string) error {
	return command(ctx, a.client, wire.MethodIssuerRm, wire.Named{Name: name})
}
