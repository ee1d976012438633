package server

import (
	"testing"

	"github.com/ramify-mq/ramify/internal/auth"
	"github.com/ramify-mq/ramify/internal/wire"
)

func TestANodesLevelCountsOnlyWhileItIsLinked(t *testing.T) {
	s := newServer(Config{})
	defer s.stop()
	link := func(level wire.Level) *session {
		ss := &session{server: s, who: auth.Member{Role: auth.RoleNode, Node: 2}, level: level}
		s.sessions.add(ss)
		return ss
	}
	want := func(level wire.Level, when string) {
		t.Helper()
		if got := (*surroundings)(s).LevelOf(2); got != level {
			t.Errorf("%s, its level is %d", when, got)
		}
	}
	upgraded := link(wire.Level2)
	want(wire.Level2, "once it is upgraded")
	older := link(1)
	want(1, "while a link of each release is open")
	s.sessions.remove(older)
	s.sessions.remove(upgraded)
	want(0, "while it is down")
}
