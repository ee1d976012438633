package model

import (
	"strings"
	"testing"
)

func TestABadGrantIsRefusedAndGrantsNothing(t *testing.T) {
	for text, says := range map[string]string{
		"": "domain name", "a/": "queue name", "a/b/c": "queue name", "a/b?topics=k": "only ?topic=", "a/*": "queue name", ReplyQueueOf("s"): "queue name",
		"a?topic=x": "needs a queue", "a/b?topic=": "1 to 1024 bytes", "a/b?topic=\xff": "UTF-8", "a/b?topic=x*": "whole word",
		"a/b?topic=x ": "a space", "a/b?topic=x,a/b?topic=y": "joins several", "a/b?topic=user..#": "empty word", "a/b?topic=user.7.>": "not >",
		"a/b?topic=" + strings.Repeat("x", 1025): "1 to 1024 bytes",
	} {
		g := Grants{Put: []string{text}}
		if _, err := g.Tidy(); err == nil || AsError(err).Code != CodeInvalid || !strings.Contains(err.Error(), says) {
			t.Errorf("%.40q gave %v, want %q", text, err, says)
		}
		if topics, refusal := g.PutTopics("a/b"); refusal == nil && (topics.IsAll() || topics.Match([]byte("x"))) {
			t.Errorf("%.40q grants %v", text, topics)
		}
	}
}

func TestWhatGrantsAllowInAQueue(t *testing.T) {
	const all, nothing = "", "nothing"
	for _, c := range []struct {
		own, issuer string
		endUser     bool
		topics      string
		consumes    bool
		makes       bool
	}{
		{own: "", topics: all, consumes: true, makes: true},
		{own: "a", topics: all, consumes: true, makes: true},
		{own: "a/b", topics: all, consumes: true, makes: true},
		{own: "a/bb b a:b", topics: nothing, makes: true},
		{own: "a/b?topic=x.# a/c?topic=y a/b?topic=z", topics: `"x.#" or "z"`, makes: true},
		{own: "a/b?topic=# a/c", topics: all, makes: true},
		{own: "a/b?topic=x a", topics: all, consumes: true, makes: true},
		{endUser: true, own: "", issuer: "a", topics: nothing},
		{endUser: true, own: "a/b", issuer: "", topics: nothing},
		{endUser: true, own: "", issuer: "", topics: nothing},
		{endUser: true, own: "a", issuer: "a", topics: all, consumes: true},
		{endUser: true, own: "a", issuer: "a/b", topics: all, consumes: true, makes: true},
		{endUser: true, own: "a", issuer: "a/b?topic=x.#", topics: `"x.#"`, makes: true},
		{endUser: true, own: "a/b?topic=x.7 a/b?topic=y", issuer: "a/b?topic=x.#", topics: `"x.7"`, makes: true},
		{endUser: true, own: "a/b?topic=#.7", issuer: "a/b?topic=x.#", topics: `"x.#", and also "#.7"`, makes: true},
		{endUser: true, own: "a/b?topic=y", issuer: "a/b?topic=x.#", topics: nothing, makes: true},
	} {
		g := Grants{Put: strings.Fields(c.own), Get: strings.Fields(c.own)}
		if c.endUser {
			g.Issuer = &Grants{Put: strings.Fields(c.issuer), Get: strings.Fields(c.issuer)}
		}
		put, noPut := g.PutTopics("a/b")
		for _, queue := range []string{"a/b", RosterOf("a/b")} {
			get, noGet := g.GetTopics(queue, "")
			if (noPut != nil) != (c.topics == nothing) || (noGet != nil) != (c.topics == nothing) || noGet == nil && (put.String() != c.topics || get.String() != c.topics) {
				t.Errorf("%+v may put %v (%v), and get %v (%v) from %s", c, put, noPut, get, noGet, queue)
			}
		}
		if refusal := g.RefuseConsume("a/b", ""); (refusal == nil) != c.consumes || g.MayMake("a/b") != c.makes {
			t.Errorf("%+v: consuming gives %v, and making is %v", c, refusal, g.MayMake("a/b"))
		}
	}
}

func TestAnEndUserMayReplyButNotRequest(t *testing.T) {
	both := Grants{Put: []string{"a"}, Get: []string{"a"}}
	user := both
	user.Issuer = &both
	if _, refusal := user.PutTopics(ReplyQueueOf("s")); refusal != nil {
		t.Errorf("a reply gave %v", refusal)
	}
	if user.RefuseConsume(ReplyQueueOf("s"), "s") == nil || user.RefuseRequests() == nil || both.RefuseConsume(ReplyQueueOf("s"), "s") != nil {
		t.Error("an end user may wait for replies, or an invited client may not")
	}
}
