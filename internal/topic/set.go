package topic

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
)

// Union is the topics that match any of some patterns.
type Union []Pattern

// Match reports whether any pattern matches.
func (u Union) Match(topic []byte) bool {
	for _, p := range u {
		if p.Match(topic) {
			return true
		}
	}
	return false
}

// Covers reports whether each of the other's patterns is covered by one of u's.
func (u Union) Covers(other Union) bool {
	for _, q := range other {
		if !slices.ContainsFunc(u, func(p Pattern) bool { return p.Covers(q) }) {
			return false
		}
	}
	return true
}

// Overlapping returns those of u's patterns that have a topic in common with the other.
func (u Union) Overlapping(other Union) Union {
	return slices.DeleteFunc(slices.Clone(u), func(p Pattern) bool { return !slices.ContainsFunc(other, p.Overlaps) })
}

// tidy sorts the patterns, and leaves out each that another covers.
func (u Union) tidy() (kept Union) {
	for _, p := range slices.SortedFunc(slices.Values(u), slices.Compare) {
		if !kept.Covers(Union{p}) {
			kept = append(slices.DeleteFunc(kept, p.Covers), p)
		}
	}
	return kept
}

// Set is the topics that are in every one of some unions. The empty Set therefore has all topics.
type Set []Union

// Intersect returns the topics that two unions have in common, in as few patterns as it can find, or false if there are none.
// The order of the patterns, and repeats among them, make no difference to the result.
func Intersect(outer, inner Union) (Set, bool) {
	outer, inner = outer.Overlapping(inner).tidy(), inner.Overlapping(outer).tidy()
	if len(inner) == 0 {
		return nil, false
	}
	// Only a pattern that the other union does not cover needs both.
	var whole Union
	for _, p := range slices.Concat(outer, inner) {
		if outer.Covers(Union{p}) && inner.Covers(Union{p}) {
			whole = append(whole, p)
		}
	}
	for _, p := range outer {
		for _, q := range inner {
			if p.Overlaps(q) && !whole.Covers(Union{p}) && !whole.Covers(Union{q}) {
				return Set{outer, inner}, true
			}
		}
	}
	if whole.Covers(Union{nil}) {
		return nil, true
	}
	return Set{whole.tidy()}, true
}

// IsAll reports whether the set leaves nothing out.
func (s Set) IsAll() bool { return len(s) == 0 }

// Match reports whether a topic is in the set.
func (s Set) Match(topic []byte) bool {
	for _, u := range s {
		if !u.Match(topic) {
			return false
		}
	}
	return true
}

// String names the patterns for a user.
func (s Set) String() string {
	unions := make([]string, len(s))
	for i, u := range s {
		patterns := make([]string, len(u))
		for j, p := range u {
			patterns[j] = fmt.Sprintf("%q", p)
		}
		unions[i] = strings.Join(patterns, " or ")
	}
	return strings.Join(unions, ", and also ")
}

const scopeBytes = 9

// Scope is a short hash of the set that is safe in a URL. It is empty for all topics.
// Programs save it as a part of their cursors, so a change to it would give each of their readers of state a gap.
func (s Set) Scope() string {
	if s.IsAll() {
		return ""
	}
	hash := sha256.New()
	for _, u := range s {
		for _, p := range u {
			fmt.Fprintf(hash, "%d:%s", len(p.String()), p)
		}
		fmt.Fprint(hash, ";")
	}
	return base64.RawURLEncoding.EncodeToString(hash.Sum(nil)[:scopeBytes])
}
