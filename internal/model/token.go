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

// maxGrants bounds the domains of each list of a token.
const maxGrants = 64

// Grants is the domains that a client's token may put to and get from. With both lists empty it may use every domain.
type Grants struct {
	Put []string `json:"put,omitempty"`
	Get []string `json:"get,omitempty"`
}

// Everywhere reports whether the token may use every domain.
func (g Grants) Everywhere() bool { return len(g.Put)+len(g.Get) == 0 }

// Tidy checks the names, and returns them sorted and each once.
func (g Grants) Tidy() (Grants, error) {
	for _, list := range []*[]string{&g.Put, &g.Get} {
		*list = slices.Compact(slices.Sorted(slices.Values(*list)))
		if len(*list) > maxGrants {
			return Grants{}, Errorf(CodeInvalid, "%d domains were named for one token; the limit is %d for each of --put and --get", len(*list), maxGrants)
		}
		for _, domain := range *list {
			if err := CheckName("domain", domain); err != nil {
				return Grants{}, err
			}
		}
	}
	return g, nil
}

// RefusePut says why the grants allow no put to the queue with that whole name, or returns nil.
// Whoever may be given requests may answer them: the name of a reply queue is known only from a request.
func (g Grants) RefusePut(queue string) *Error {
	switch {
	case !IsReplyQueue(queue):
		return g.refuseUnless(g.Put, "put to", "--put", queue)
	case len(g.Get) == 0 && !g.Everywhere():
		return Errorf(CodeForbidden, "the token may not reply, since it may get no request: it needs one made by \"ramify invite client --get DOMAIN\"")
	}
	return nil
}

// RefuseGet says why the grants allow no reading of the queue with that whole name, or returns nil.
// A reply queue is read only with its secret, and by somebody who may make requests.
func (g Grants) RefuseGet(queue, secret string) *Error {
	switch {
	case !IsReplyQueue(queue):
		return g.refuseUnless(g.Get, "get from", "--get", queue)
	case ReplyQueueOf(secret) != queue:
		return Errorf(CodeForbidden, "%s has the replies to another client, which alone may read or remove it", queue)
	case len(g.Put) == 0 && !g.Everywhere():
		return Errorf(CodeForbidden, "the token may not wait for replies, since it may put no request: it needs one made by \"ramify invite client --put DOMAIN\"")
	}
	return nil
}

func (g Grants) refuseUnless(granted []string, verb, flag, queue string) *Error {
	domain := grantingDomain(queue)
	if g.Everywhere() || slices.Contains(granted, domain) {
		return nil
	}
	return Errorf(CodeForbidden, "the token may not %s domain %s: it needs one made by \"ramify invite client %s %[2]s\"", verb, domain, flag)
}
