package model

import (
	"slices"
	"strings"
)

// Issuer is an application that signs tokens for its own users, with the most that those tokens may do.
type Issuer struct {
	Name string `json:"name"`
	// Keys are public keys, each as the DER of a SubjectPublicKeyInfo.
	Keys [][]byte `json:"keys"`
	// Put and Get are grants. An empty list grants nothing.
	Put []string `json:"put,omitempty"`
	Get []string `json:"get,omitempty"`
	UserLimits
}

// UserLimits holds for each user of an issuer, at each server.
type UserLimits struct {
	Coherent         bool `json:"coherent,omitempty"`
	MaxSubscriptions int  `json:"max_subscriptions"`
	// MaxPutRate is in messages a second.
	MaxPutRate     int `json:"max_put_rate"`
	MaxMessageSize int `json:"max_message_size"`
}

// DefaultUserLimits suits users whom nobody trusts.
var DefaultUserLimits = UserLimits{MaxSubscriptions: 100, MaxPutRate: 20, MaxMessageSize: 64 << 10}

// Issuer finds an issuer by its name.
func (v *View) Issuer(name string) (Issuer, bool) {
	if at, exists := v.IssuerIndex(name); exists {
		return v.Issuers[at], true
	}
	return Issuer{}, false
}

// IssuerIndex is where an issuer is in Issuers, or where it would be.
func (v *View) IssuerIndex(name string) (at int, exists bool) {
	return slices.BinarySearchFunc(v.Issuers, name, func(issuer Issuer, name string) int { return strings.Compare(issuer.Name, name) })
}

// SameUnder reports whether an end user's grants are sure to allow the same after their issuer has been replaced.
// So a change that concerns only other queues disturbs nobody.
func (g Grants) SameUnder(next Issuer) bool {
	same := func(own, before, after []string) bool {
		return slices.Equal(before, after) || slices.Equal(overlapping(before, own), overlapping(after, own))
	}
	// The right to reply comes with any grant to get.
	repliesAlike := len(g.Get) == 0 || (len(g.Issuer.Get) == 0) == (len(next.Get) == 0)
	return repliesAlike && same(g.Put, g.Issuer.Put, next.Put) && same(g.Get, g.Issuer.Get, next.Get)
}

// overlapping returns the grants of a list that have a queue in common with one of some others.
func overlapping(list, others []string) (found []string) {
	for _, text := range list {
		a, _ := cutGrant(text)
		overlaps := func(other string) bool {
			b, _ := cutGrant(other)
			return a.Domain == b.Domain && (a.Queue == "" || b.Queue == "" || a.Queue == b.Queue)
		}
		if slices.ContainsFunc(others, overlaps) {
			found = append(found, text)
		}
	}
	return found
}
