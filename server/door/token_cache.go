package door

import (
	"context"
	"crypto/sha256"
	"errors"
	"strings"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/link"
)

const (
	// maxUnusedTokens are kept although nobody uses them, so that each HTTP request need not verify a signature.
	maxUnusedTokens = 1024
	// issuerPatience is how long an issuer that has just been added may take to reach this server.
	issuerPatience = 250 * time.Millisecond
)

// digest is the SHA-256 of a token's text. The time that it takes to look one up tells nothing of any token.
type digest [sha256.Size]byte

// Admit returns the Token of a text that is good. The caller must release it, once. While the server cannot tell,
// as when it has just started, Admit blocks for at most patience, or until ctx ends.
func (b *Broker) Admit(ctx context.Context, text string, patience time.Duration) (*Token, error) {
	return b.AdmitInPlaceOf(ctx, nil, text, patience)
}

// AdmitInPlaceOf is Admit for a caller who is about to release an old token, and so needs no further connection of its user's. old may be nil.
func (b *Broker) AdmitInPlaceOf(ctx context.Context, old *Token, text string, patience time.Duration) (*Token, error) {
	text = strings.TrimSpace(text)
	key := digest(sha256.Sum256([]byte(text)))
	if t, err := b.admitKnown(key, old); t != nil || err != nil {
		return t, err
	}
	// The text may be a part of a request that is much larger.
	caller, err := b.authenticate(ctx, strings.Clone(text), patience)
	if err != nil {
		return nil, err
	}
	return b.admitNew(key, caller, old)
}

func (b *Broker) authenticate(ctx context.Context, text string, patience time.Duration) (auth.Caller, error) {
	if strings.HasPrefix(text, "@") {
		return auth.Caller{}, leaf.Refusal(model.CodeUnauthorized, "the token starts with @, which names a file only to the ramify command: give the file's text")
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	began := time.Now()
	mayPass := func(err error) bool {
		return !model.Final(err) || errors.Is(err, auth.ErrUnknownIssuer) && time.Since(began) < issuerPatience
	}
	caller, err := link.Retry(ctx, func(context.Context) (auth.Caller, error) { return b.config.Authenticate(text) }, mayPass)
	if err != nil && !model.Final(err) {
		return caller, leaf.Unreachable(nil, "the cluster is not ready: %v", err)
	}
	return caller, leaf.FromModel(err)
}

// admitKnown returns neither a token nor an error unless this very text has been verified.
func (b *Broker) admitKnown(key digest, old *Token) (*Token, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if t := b.tokens[key]; t != nil {
		return b.admit(t, old)
	}
	return nil, nil
}

func (b *Broker) admitNew(key digest, caller auth.Caller, old *Token) (*Token, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed.Load() {
		return nil, ErrStopping
	}
	// A review may have come since the token was checked, and has then missed it.
	if reason := caller.EndedIn(b.view); reason != nil {
		return nil, leaf.FromModel(reason)
	}
	if t := b.tokens[key]; t != nil {
		return b.admit(t, old)
	}
	t := &Token{broker: b, key: key, caller: caller, user: b.joinUser(caller)}
	t.life, t.end = context.WithCancelCause(context.Background())
	if !caller.Expires.IsZero() {
		t.expiry = time.AfterFunc(t.timeLeft(), func() { b.expireToken(t) })
	}
	b.tokens[key] = t
	// If its user is at a limit, this leaves the token among the unused ones.
	b.hold(t)
	defer b.letGo(t)
	return b.admit(t, old)
}

// admit counts one more caller of Admit. It is called under the mutex.
func (b *Broker) admit(t, old *Token) (*Token, error) {
	if err := t.takeConnection(old); err != nil {
		return nil, err
	}
	b.hold(t)
	return t, nil
}

// Release says that one caller of Admit is done with the token.
func (t *Token) Release() {
	t.broker.mu.Lock()
	defer t.broker.mu.Unlock()
	t.freeConnection()
	t.broker.letGo(t)
}

// Keep is for what outlasts the caller of Admit, who must not have released the token yet. The token stays in use until done is called, once.
func (t *Token) Keep() (done func()) {
	b := t.broker
	b.mu.Lock()
	defer b.mu.Unlock()
	b.hold(t)
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.letGo(t)
	}
}

// hold is called under the mutex.
func (b *Broker) hold(t *Token) {
	t.holders++
	if t.unused != nil {
		b.unused.Remove(t.unused)
		t.unused = nil
	}
}

// letGo undoes hold. It is called under the mutex.
func (b *Broker) letGo(t *Token) {
	t.holders--
	switch {
	case t.holders < 0:
		panic("door: a token was released more often than it was admitted")
	case t.holders > 0:
	case t.Err() != nil:
		b.leaveUser(t.user)
	default:
		t.unused = b.unused.PushBack(t)
	}
	if b.unused.Len() > maxUnusedTokens {
		b.endToken(b.unused.Front().Value.(*Token), leaf.ErrClosed)
	}
}

// Review ends the tokens that a new view of the cluster has revoked, has seen expire, or has changed the rights of. It verifies no signature.
func (b *Broker) Review(view *model.View) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.view = view
	for _, t := range b.tokens {
		if reason := t.caller.EndedIn(view); reason != nil {
			b.endToken(t, leaf.FromModel(reason))
		}
	}
}

func (t *Token) timeLeft() time.Duration {
	return max(t.caller.Expires.Sub(t.broker.config.Now()), time.Millisecond)
}

// expireToken checks a token again when its time is up. That gives the reason, and spares a token if the clock has been set back.
func (b *Broker) expireToken(t *Token) {
	_, reason := b.config.Authenticate(t.caller.Token)
	left := t.timeLeft()
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case t.Err() != nil:
	case reason != nil:
		b.endToken(t, leaf.FromModel(reason))
	default:
		t.expiry.Reset(left)
	}
}

// endToken is called under the mutex, once for each token.
func (b *Broker) endToken(t *Token, reason error) {
	delete(b.tokens, t.key)
	if t.expiry != nil {
		t.expiry.Stop()
	}
	t.end(reason)
	if t.unused != nil {
		b.unused.Remove(t.unused)
		t.unused = nil
		b.leaveUser(t.user)
	}
}
