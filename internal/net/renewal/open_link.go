package renewal

import (
	"context"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/net/rpc"
	"github.com/ramify-mq/ramify/internal/wire"
)

// Attempts to renew a token that has yet to expire are spaced by half of its remaining time, within these bounds.
const (
	shortestPause = 100 * time.Millisecond
	longestPause  = time.Minute
)

// Notice carries a server's word that a link's token has ended, from the link's handler to [Keeper.Renew].
type Notice chan struct{}

// NewNotice makes one, which can serve one link after another.
func NewNotice() Notice { return make(Notice, 1) }

// Take reports whether a call that came down the link is that word, and then passes it on. It does not block.
func (n Notice) Take(call *wire.Call) bool {
	if call.Method != wire.MethodTokenEnded {
		return false
	}
	select {
	case n <- struct{}{}:
	default:
	}
	return true
}

// Show asks a link's far end to take a token in place of the one that it has. After a refusal, that one stays.
func Show(ctx context.Context, l *link.Link, token Token) error {
	return rpc.Tell(ctx, l.Call, wire.MethodTokenRenew, wire.Renewal{Token: token.Text})
}

// OpenLink is a link whose token is to be kept in force.
type OpenLink struct {
	// Token is the one that it was dialled with.
	Token Token
	Ended Notice
	// Show calls the function of that name, and does whatever else its owner must do for a new token.
	Show func(context.Context, Token) error
	// Failed, if it is set, hears why an attempt has failed. It hears of only the first after a Notice.
	Failed func(error)
}

// Renew replaces a link's token when half of its life has passed, and when the server says that it has ended.
// It returns when ctx ends, which must be when the link does, or as soon as it is clear that the token cannot be replaced.
func (k *Keeper) Renew(ctx context.Context, l OpenLink) {
	if k.fetcher.source == nil {
		return
	}
	due := halfway(l.Token, false)
	// hurryUntil is when the server will close the link, if it has said that the token has ended.
	var hurryUntil time.Time
	var backoff link.Backoff
	for {
		repeated := time.Now().Before(hurryUntil)
		select {
		case <-ctx.Done():
			return
		case <-due:
		case <-l.Ended:
			hurryUntil = time.Now().Add(wire.RenewalGrace)
			backoff = link.Backoff{}
		}
		next, err := k.successor(ctx, l.Token)
		if err == nil {
			err = l.Show(ctx, next)
		}
		switch {
		case err == nil:
			k.latest.Store(&next)
			l.Token = next
			hurryUntil = time.Time{}
			due = halfway(next, false)
			continue
		case ctx.Err() != nil, model.AsError(err).Code == model.CodeVersion:
			// An older server closes the link when its token ends, and the next dial gets a new one.
			return
		case time.Now().Before(hurryUntil):
			due = time.After(backoff.Next())
		default:
			due = halfway(l.Token, true)
		}
		if l.Failed != nil && !repeated {
			l.Failed(err)
		}
	}
}

// halfway fires when the next attempt is due. It is nil for a token that never expires, and for one that has by this host's clock:
// that clock may be wrong, and the server says when the token has really ended.
func halfway(token Token, afterFailure bool) <-chan time.Time {
	left := time.Until(token.Expires)
	if token.Expires.IsZero() || left <= 0 {
		return nil
	}
	pause := max(left/2, shortestPause)
	if afterFailure {
		pause = min(pause, longestPause)
	}
	return time.After(pause)
}
