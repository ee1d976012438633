package client

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/wire"
)

// Invitation asks for a token.
type Invitation struct {
	_ extensible

	// Role is "client", "admin", "proxy" or "node".
	Role string `json:"role"`
	// Put and Get confine a client to what their grants name, up to 64 in each list. A grant is "DOMAIN", "DOMAIN/QUEUE" or
	// "DOMAIN/QUEUE?topic=PATTERN". One with a topic allows listening and peeking, but not consuming.
	// With neither it may use every domain; with one alone, it may do nothing of the other kind.
	// Put allows making requests and receiving their replies, and Get answering them.
	Put []string `json:"put,omitempty"`
	Get []string `json:"get,omitempty"`
	// Expires is how long the token lasts; 0 is for ever.
	Expires time.Duration `json:"expires_ns,omitempty"`
	// Note says, in up to 200 bytes, whom the token is for. Tokens shows it.
	Note string `json:"note,omitempty"`
}

// Invite makes a token, which can be used any number of times.
func (a Admin) Invite(ctx context.Context, invitation Invitation) (string, error) {
	return call[string](ctx, a.client, wire.MethodInvite, invitation)
}

// TokenInfo describes a token. It has nothing secret.
type TokenInfo struct {
	_ extensible

	ID   string `json:"id"`
	Role string `json:"role"`
	// Put and Get are those of the Invitation.
	Put    []string  `json:"put,omitempty"`
	Get    []string  `json:"get,omitempty"`
	Issued time.Time `json:"issued"`
	// Expires is zero for never.
	Expires time.Time `json:"expires,omitzero"`
	Note    string    `json:"note,omitempty"`
	// Own marks the token that this client was dialled with.
	Own bool `json:"own,omitempty"`
}

// Tokens lists the tokens that are neither expired nor revoked, oldest first.
func (a Admin) Tokens(ctx context.Context) ([]TokenInfo, error) {
	tokens, err := list(ctx, a.client, wire.MethodTokens, func(t TokenInfo) string { return t.ID })
	if err != nil {
		return nil, err
	}
	for i := range tokens {
		tokens[i].Own = tokens[i].ID == a.client.tokens.Token().ID
	}
	slices.SortFunc(tokens, func(a, b TokenInfo) int { return cmp.Or(a.Issued.Compare(b.Issued), cmp.Compare(a.ID, b.ID)) })
	return tokens, nil
}

// RevokeToken ends a token, given its ID or its text. Its connections close, their clients end with ErrUnauthorized,
// and the messages that they held go back at no cost. The client's own token is refused with ErrConflict.
func (a Admin) RevokeToken(ctx context.Context, idOrText string) error {
	revocation := model.Revocation{Text: auth.WithoutAuthority(idOrText)}
	if auth.IsTokenID(idOrText) {
		revocation = model.Revocation{ID: idOrText}
	}
	return command(ctx, a.client, wire.MethodTokenRevoke, revocation)
}

// ConsoleTicket lets a browser into the web console of one node or proxy.
type ConsoleTicket struct {
	_ extensible

	// URL signs in once, within 5 minutes. It holds no token, but the session has the rights of the caller's and ends with it.
	URL string `json:"url"`
	// Server is the name of the node or proxy, and Machine the host name of its machine, which is whose loopback URL may mean.
	Server  string `json:"server"`
	Machine string `json:"machine"`
	// ClusterCertificate says that it serves HTTPS with a certificate of the cluster's own, which no browser accepts.
	ClusterCertificate bool `json:"cluster_certificate"`
}

// ConsoleTicket asks the node or proxy that the client is connected to. One that serves no HTTP gives ErrNotFound.
func (a Admin) ConsoleTicket(ctx context.Context) (ConsoleTicket, error) {
	return call[ConsoleTicket](ctx, a.client, wire.MethodConsoleTicket, struct{}{})
}
