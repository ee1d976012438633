// Package renewal keeps a client or a proxy supplied with a token that works. A [Keeper] gets new tokens from a [Source].
// It shows them on the links that are open, so that nothing on those is disturbed (open_link.go), and dials again with a new one
// when a server has refused the last. Start with Keeper.
package renewal

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/wire"
)

// RefusalPatience is how long the holder of a token that used to work goes on asking for another, once a server has refused it.
const RefusalPatience = 3 * time.Second

// ErrUnchanged says that the source has given the token that was to be replaced.
var ErrUnchanged = errors.New("its source still gives the same token")

// Keeper has the latest token of one client or proxy. It is safe to share.
type Keeper struct {
	fetcher fetcher
	stop    context.CancelFunc
	latest  atomic.Pointer[Token]
}

// New makes a keeper, which must be stopped in the end. The source may be nil. Without a first token's text, it is asked for one.
func New(ctx context.Context, first string, source Source) (*Keeper, error) {
	life, stop := context.WithCancel(context.Background())
	k := &Keeper{fetcher: fetcher{source: source, life: life}, stop: stop}
	token, err := Parse(first)
	if first == "" && source != nil {
		token, err = k.fetcher.fetch(ctx)
		if err != nil {
			err = fmt.Errorf("the source of tokens gave none: %w", err)
		}
	}
	if err != nil {
		stop()
		return nil, err
	}
	k.latest.Store(&token)
	return k, nil
}

// Stop cancels a call of the source that is under way.
func (k *Keeper) Stop() { k.stop() }

// Token is the one to dial with.
func (k *Keeper) Token() Token { return *k.latest.Load() }

// Features is what a Hello must name.
func (k *Keeper) Features() []string {
	if k.fetcher.source == nil {
		return nil
	}
	return []string{wire.FeatureRenewal}
}

// successor asks the source for a token that can take the place of another.
func (k *Keeper) successor(ctx context.Context, old Token) (Token, error) {
	next, err := k.fetcher.fetch(ctx)
	switch {
	case err != nil:
		return Token{}, fmt.Errorf("its source gave no other: %w", err)
	case next.Text == old.Text:
		return Token{}, ErrUnchanged
	case next.Fingerprint != old.Fingerprint:
		return Token{}, errors.New("its source gave a token of another cluster")
	case !next.Role.MayReplace(old.Role):
		return Token{}, fmt.Errorf("its source gave a token for the role %s, in place of one for the role %s", next.Role, old.Role)
	}
	return next, nil
}

// Use calls attempt with the latest token, and again with a new one whenever it returns a server's refusal of the token.
// It asks the source at least once, and goes on asking for as long as patience. It returns the token of the last attempt.
func (k *Keeper) Use(ctx context.Context, patience time.Duration, attempt func(Token) error) (Token, error) {
	var backoff link.Backoff
	var giveUpAt time.Time
	for {
		token, began := k.Token(), time.Now()
		refusal := attempt(token)
		if refusal == nil || model.AsError(refusal).Code != model.CodeUnauthorized || k.fetcher.source == nil {
			return token, refusal
		}
		switch {
		case giveUpAt.IsZero(), time.Since(began) > RefusalPatience:
			// An attempt that has waited out an outage says nothing against the source.
			giveUpAt = time.Now().Add(patience)
		case time.Now().After(giveUpAt) || !backoff.Wait(ctx):
			return token, refusal
		}
		next, err := k.successor(ctx, token)
		for err != nil && time.Now().Before(giveUpAt) && backoff.Wait(ctx) {
			next, err = k.successor(ctx, token)
		}
		if err != nil {
			return token, explain(refusal, err)
		}
		k.latest.Store(&next)
	}
}

// explain adds to a refusal why no other token could be had, unless there simply is none.
func explain(refusal, why error) error {
	if errors.Is(why, ErrUnchanged) {
		return refusal
	}
	return model.Errorf(model.CodeUnauthorized, "%v (%v)", refusal, why)
}
