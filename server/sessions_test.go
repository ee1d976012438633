package server

import (
	"testing"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
)

func TestANodesLevelCountsOnlyWhileItIsLinked(t *testing.T) {
	s := newServer(Config{})
	defer s.stop()
	link := func(level model.Level) *session {
		ss := &session{server: s, who: auth.Member{Role: auth.RoleNode, Node: 2}, level: level}
		s.sessions.add(ss)
		return ss
	}
	want := func(level model.Level, when string) {
		t.Helper()
		if got := (*surroundings)(s).LevelOf(2); got != level {
			t.Errorf("%s, its level is %d", when, got)
		}
	}
	upgraded := link(model.Level2)
	want(model.Level2, "once it is upgraded")
	older := link(1)
	want(1, "while a link of each release is open")
	s.sessions.remove(older)
	s.sessions.remove(upgraded)
	want(0, "while it is down")
}
