package mesh

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/net/renewal"
)

// dial makes one attempt at a link. A proxy is a member for as long as it has a good token, so after a refusal it tries for another.
// The token that it returns is the link's, and is zero on a node.
func (u *uplink) dial(ctx context.Context, dialer *link.Dialer) (l *link.Link, token renewal.Token, err error) {
	tokens := u.mesh.ProxyTokens
	if tokens == nil {
		l, err = dialer.Dial(ctx)
		return l, token, err
	}
	dialer.Hello.Features = tokens.Features()
	token, err = tokens.Use(ctx, renewal.RefusalPatience, func(token renewal.Token) (err error) {
		dialer.Hello.Token = token.Text
		l, err = dialer.Dial(ctx)
		return err
	})
	return l, token, err
}

// keepRenewing renews the token of a proxy's link, until ctx ends.
func (u *uplink) keepRenewing(ctx context.Context, l *link.Link, token renewal.Token) {
	logger := u.mesh.proc.Logger.With(zap.String("to", *u.addr.Load()))
	show := func(ctx context.Context, next renewal.Token) error {
		err := renewal.Show(ctx, l, next)
		if err == nil {
			logger.Info("the link has a new token", zap.String("token", next.ID))
		}
		return err
	}
	failed := func(err error) {
		// The file is read many times before anybody replaces it.
		if !errors.Is(err, renewal.ErrUnchanged) {
			logger.Warn("the token was not renewed; trying again", zap.Error(err))
		}
	}
	u.mesh.ProxyTokens.Renew(ctx, renewal.OpenLink{Token: token, Ended: u.tokenEnded, Show: show, Failed: failed})
}

// tokenAddrs lists the nodes that the process's latest token names.
func (m *Mesh) tokenAddrs() []string {
	if m.ProxyTokens != nil {
		return m.ProxyTokens.Token().Addrs
	}
	token, _ := renewal.Parse(m.config.Token)
	return token.Addrs
}
