package model

import (
	"slices"
	"time"
)

// MaxNoteBytes bounds the note of a token.
const MaxNoteBytes = 200

// TokenRecord is what the cluster remembers of a token. The token cannot be made from it.
type TokenRecord struct {
	ID   string `json:"id"`
	Role string `json:"role"`
	Grants
	Issued  time.Time `json:"issued"`
	Expires time.Time `json:"expires,omitzero"`
	Note    string    `json:"note,omitempty"`
}

// Revocation is the body of a call that revokes a token: the one with the ID, or else the one with the text.
type Revocation struct {
	ID   string `json:"id,omitempty"`
	Text string `json:"text,omitempty"`
}

// IsRevoked reports whether the token with that ID has been revoked.
func (v *View) IsRevoked(token string) bool {
	_, found := slices.BinarySearch(v.Revoked, token)
	return found
}

// HasExpired reports whether a token with that expiry has ended for good, even where a clock is behind.
func (v *View) HasExpired(expires time.Time) bool {
	return !expires.IsZero() && !expires.After(v.ExpiredThrough)
}
