package door

import (
	"context"
	"crypto/subtle"
	"strings"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/link"
)

// signedPart is a token's text without its signature. A signature can be spelled in many ways, as with line breaks in it,
// and those must not each take a place in the cache.
func signedPart(text string) string { return text[:max(strings.LastIndexByte(text, '.'), 0)] }

// Admit returns the Token of a text that is good. While the server cannot tell, as when it has just started,
// Admit blocks for at most patience, or until ctx ends.
func (b *Broker) Admit(ctx context.Context, text string, patience time.Duration) (*Token, error) {
	text = strings.TrimSpace(text)
	if t := b.findToken(text); t != nil {
		return t, nil
	}
	if strings.HasPrefix(text, "@") {
		return nil, leaf.Refusal(model.CodeUnauthorized, "the token starts with @, which names a file only to the ramify command: give the file's text")
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	authenticate := func(context.Context) (auth.Caller, error) { return b.config.Authenticate(text) }
	caller, err := link.Retry(ctx, authenticate, func(err error) bool { return !model.Final(err) })
	if model.Final(err) {
		return nil, leaf.FromModel(err)
	}
	if err != nil {
		return nil, leaf.Unreachable(nil, "the cluster is not ready: %v", err)
	}
	return b.addToken(caller)
}

// Review ends the tokens that a new view of the cluster has revoked, or has seen expire.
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

// findToken returns nil unless this very text has been verified.
func (b *Broker) findToken(text string) *Token {
	b.mu.Lock()
	defer b.mu.Unlock()
	t := b.tokens[signedPart(text)]
	if t == nil || subtle.ConstantTimeCompare([]byte(t.caller.Token), []byte(text)) == 0 {
		return nil
	}
	return t
}

func (b *Broker) addToken(caller auth.Caller) (*Token, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed.Load() {
		return nil, ErrStopping
	}
	// A review may have come since the token was checked, and has then missed it.
	if reason := caller.EndedIn(b.view); reason != nil {
		return nil, leaf.FromModel(reason)
	}
	key := signedPart(caller.Token)
	if t := b.tokens[key]; t != nil {
		return t, nil
	}
	t := &Token{broker: b, caller: caller}
	t.life, t.end = context.WithCancelCause(context.Background())
	if !caller.Expires.IsZero() {
		t.expiry = time.AfterFunc(t.timeLeft(), func() { b.expireToken(t) })
	}
	b.tokens[key] = t
	return t, nil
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

// endToken is called under the mutex.
func (b *Broker) endToken(t *Token, reason error) {
	delete(b.tokens, signedPart(t.caller.Token))
	if t.expiry != nil {
		t.expiry.Stop()
	}
	t.end(reason)
}
