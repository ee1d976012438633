package topology

import (
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
)

const (
	// maxTokens bounds the tokens that work.
	maxTokens = 10_000
	// maxRemembered bounds working and revoked tokens together, so that a view fits a frame. It is checked when a token
	// is made, so a listed token can always be revoked.
	maxRemembered = 100_000
	// manyRevoked is the number of revocations from which those of expired tokens are forgotten.
	manyRevoked = 10_000
	// revokedAfterExpiry is how long a revocation outlasts its token at least.
	revokedAfterExpiry = 24 * time.Hour
)

// TokenChange records a token or revokes it. Now is the time by which others may be dropped to make room, or zero if that is not known.
type TokenChange struct {
	Token model.TokenRecord `json:"token"`
	Now   time.Time         `json:"now"`
	// Exists says that the token is in use already, recorded or not, so that no limit on new tokens applies.
	Exists bool `json:"exists,omitempty"`
}

func expired(expires, now time.Time) bool { return !expires.IsZero() && !now.Before(expires) }

func (s *State) addToken(token model.TokenRecord) {
	s.Tokens[token.ID] = token
	s.index.tokens.Set(token.ID, token)
}

func (s *State) removeToken(id string) {
	delete(s.Tokens, id)
	s.index.tokens.Delete(id)
}

// makeRoomForTokens drops what has expired. From level 2 on it does so only from a table that is large,
// so in most clusters nothing ever rests on a clock.
func (s *State) makeRoomForTokens(now time.Time) {
	if s.View.Level < model.Level2 {
		s.dropExpiredTokens(now)
		s.forgetRevocations(now.Add(-revokedAfterExpiry))
		return
	}
	if len(s.Tokens) >= maxTokens || len(s.Tokens)+len(s.RevokedUntil) >= maxRemembered {
		s.dropExpiredTokens(now)
	}
	if len(s.RevokedUntil) >= manyRevoked {
		s.forgetRevocations(now.Add(-revokedAfterExpiry).Truncate(time.Hour))
	}
}

func (s *State) dropExpiredTokens(now time.Time) {
	for id, token := range s.Tokens {
		if expired(token.Expires, now) {
			s.removeToken(id)
		}
	}
}

// forgetRevocations forgets those of the tokens that had expired by a time.
func (s *State) forgetRevocations(through time.Time) {
	if !s.sweptThrough.IsZero() && !through.After(s.sweptThrough) {
		return
	}
	s.sweptThrough = through
	var latest time.Time
	forgotten := map[string]bool{}
	for id, expires := range s.RevokedUntil {
		if !expired(expires, through) {
			continue
		}
		delete(s.RevokedUntil, id)
		forgotten[id] = true
		if expires.After(latest) {
			latest = expires
		}
	}
	if len(forgotten) == 0 {
		return
	}
	s.change(func(v *model.View) {
		v.Revoked = slices.DeleteFunc(slices.Clone(v.Revoked), func(id string) bool { return forgotten[id] })
		if v.Level >= model.Level2 && latest.After(v.ExpiredThrough) {
			v.ExpiredThrough = latest
		}
	})
}

func (s *State) addRevocation(token model.TokenRecord) {
	s.RevokedUntil[token.ID] = token.Expires
	if expired(token.Expires, s.sweptThrough) {
		s.sweptThrough = time.Time{}
	}
	s.change(func(v *model.View) {
		at, _ := slices.BinarySearch(v.Revoked, token.ID)
		v.Revoked = slices.Concat(v.Revoked[:at], []string{token.ID}, v.Revoked[at:])
	})
}

func (s *State) recordToken(c *TokenChange) *model.Error {
	s.makeRoomForTokens(c.Now)
	switch {
	case s.KnowsToken(c.Token.ID):
		return nil
	case c.Exists:
	case len(s.Tokens) >= maxTokens:
		return model.Errorf(model.CodeLimit, "the cluster has %d tokens, which is the limit: revoke some, and make others with --expires", maxTokens)
	case len(s.Tokens)+len(s.RevokedUntil) >= maxRemembered:
		return errTooManyRevoked
	}
	s.addToken(c.Token)
	return nil
}

var errTooManyRevoked = model.Errorf(model.CodeLimit,
	"the cluster remembers %d tokens, revoked or not, which is the limit: a revoked one is forgotten a day after it expires", maxRemembered)

func (s *State) revokeToken(c *TokenChange) *model.Error {
	s.makeRoomForTokens(c.Now)
	token, recorded := s.Tokens[c.Token.ID]
	switch {
	case s.View.IsRevoked(c.Token.ID):
		return nil
	case recorded:
	case !c.Exists:
		return model.Errorf(model.CodeNotFound, "there is no token %s, or it has expired: see \"ramify token ls\"", c.Token.ID)
	case len(s.Tokens)+len(s.RevokedUntil) >= maxRemembered:
		return errTooManyRevoked
	default:
		token = c.Token
	}
	s.removeToken(token.ID)
	s.addRevocation(token)
	return nil
}

// KnowsToken reports whether a token is recorded or revoked.
func (s *State) KnowsToken(id string) bool {
	_, recorded := s.Tokens[id]
	return recorded || s.View.IsRevoked(id)
}
