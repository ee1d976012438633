package model

import "testing"

func TestOnlyTheGrantsOfItsStreamOpenARoster(t *testing.T) {
	for stream, own := range map[string]string{"a/b": "a", "a/b:c": "a", "a:b/c": "a:b"} {
		for _, domain := range []string{"a", "a:b", "broadcast"} {
			g, roster := Grants{Put: []string{domain}, Get: []string{domain}}, RosterOf(stream)
			_, put := g.PutTopics(roster)
			_, get := g.GetTopics(roster, "")
			if (put == nil) != (domain == own) || (get == nil) != (domain == own) {
				t.Errorf("grants for %s on the roster of %s: %v, and %v", domain, stream, put, get)
			}
		}
	}
	if RosterOf("a/b:c") == RosterOf("a/b_-c") {
		t.Error("two streams have one roster")
	}
}
