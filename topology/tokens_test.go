package topology

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
)

func TestTokensAreBoundedAndForgottenOnlyWhenTheyHaveExpired(t *testing.T) {
	noon := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	token := func(n int, expires time.Time) model.TokenRecord {
		return model.TokenRecord{ID: fmt.Sprint(n), Expires: expires}
	}
	founding := &Found{Tokens: []model.TokenRecord{token(0, noon.Add(time.Hour)), token(1, noon.Add(time.Hour))}}
	for n := 2; n < maxTokens; n++ {
		founding.Tokens = append(founding.Tokens, token(n, time.Time{}))
	}
	s, _ := Restore(nil)
	expect := func(c Command, want model.Code) {
		t.Helper()
		result, err := s.Apply(c.Encode())
		if got := result.Error; err != nil || (got == nil) != (want == "") || got != nil && got.Code != want {
			t.Fatalf("got %v and %v, want %q", got, err, want)
		}
	}
	change := func(n int, after time.Duration) *TokenChange {
		return &TokenChange{Token: token(n, time.Time{}), Now: noon.Add(after)}
	}
	expect(Command{Found: founding}, "")
	expect(Command{RecordToken: change(-1, 0)}, model.CodeLimit)
	expect(Command{RevokeToken: change(-1, 0)}, model.CodeNotFound)
	expect(Command{RevokeToken: change(0, 0)}, "")
	expect(Command{RecordToken: change(0, 0)}, "")
	expect(Command{RecordToken: change(-1, 0)}, "")
	expect(Command{RecordToken: change(-2, 0)}, model.CodeLimit)
	expect(Command{RecordToken: change(-2, time.Hour)}, "")
	expect(Command{RevokeToken: change(2, 24*time.Hour)}, "")
	s, _ = Restore(s.Checkpoint())
	if !s.View.IsRevoked("0") || s.KnowsToken("1") {
		t.Fatalf("within a day of their expiry: revoked %v, and the other is known: %t", s.View.Revoked, s.KnowsToken("1"))
	}
	expect(Command{RevokeToken: &TokenChange{Token: token(-3, time.Time{}), Now: noon.Add(25 * time.Hour), Exists: true}}, "")
	if got := fmt.Sprint(s.View.Revoked, s.Snapshot().TokensAfter("-1", 2, noon)[1].ID); got != "[-3 2]10" {
		t.Errorf("the revoked tokens, and the second of a page, are %s", got)
	}
}

func TestAForgottenRevocationLeavesItsTokenExpiredWhateverAClockSays(t *testing.T) {
	noon := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	s, _ := Restore(nil)
	apply(t, s, Command{Found: &Found{Level: model.Level2}})
	revoke := func(id string, expires, now time.Time) {
		apply(t, s, Command{RevokeToken: &TokenChange{Token: model.TokenRecord{ID: id, Expires: expires}, Now: now, Exists: true}})
	}
	farAhead := noon.AddDate(1, 0, 0)
	revoke("brief", noon, noon)
	revoke("lasting", time.Time{}, farAhead)
	if !s.View.IsRevoked("brief") || s.View.HasExpired(noon) {
		t.Fatal("a clock has made a small table forget")
	}

	for n := len(s.RevokedUntil); n < manyRevoked; n++ {
		s.RevokedUntil[fmt.Sprint(n)] = noon.Add(time.Hour)
	}
	revoke("next", time.Time{}, farAhead)
	s, _ = Restore(s.Checkpoint())
	if got := fmt.Sprint(s.View.Revoked, len(s.RevokedUntil)); got != "[lasting next] 2" {
		t.Errorf("a large table still has %s", got)
	}
	if !s.View.HasExpired(noon) || !s.View.HasExpired(noon.Add(time.Hour)) || s.View.HasExpired(noon.Add(2*time.Hour)) || s.View.HasExpired(time.Time{}) {
		t.Errorf("tokens have expired through %v", s.View.ExpiredThrough)
	}
}

// plainNamer makes IDs that can be read.
type plainNamer struct{}

func (plainNamer) TokenID(purpose string) string { return purpose }

func TestTheTokensOfFormerNodesAreFoundOnBothSidesOfARecovery(t *testing.T) {
	s, _ := Restore(nil)
	apply(t, s, Command{Found: &Found{First: Join{Addr: "a:1", Key: []byte{1}}, Copies: 3}})
	join := func(name, addr string, key byte) model.NodeID {
		node := apply(t, s, Command{Join: &Join{Name: name, Addr: addr, Key: []byte{key}}}).Node
		token := model.TokenRecord{ID: AdminTokenID(plainNamer{}, s.View, node.ID), Note: AdminTokenNote(name)}
		apply(t, s, Command{RecordToken: &TokenChange{Token: token}})
		return node.ID
	}
	lost := join("lost", "b:1", 2)
	s.Recover(time.Now(), s.View.Nodes[0], nil, nil, func(model.QueueID) bool { return false })
	// A node that joins under the name of a lost one was not restored from it.
	join("lost", "b:1", 5)
	wiped := join("late", "c:1", 3)
	join("late", "c:1", 4)

	former := s.FormerNodesWithTokens(plainNamer{})
	if !slices.Equal(former, []model.NodeID{lost, wiped}) {
		t.Fatalf("found %v, want %d and %d", former, lost, wiped)
	}
	for _, node := range former {
		for _, command := range AdminTokenRevocations(plainNamer{}, s.View, node) {
			apply(t, s, command)
		}
	}
	former = s.FormerNodesWithTokens(plainNamer{})
	if len(former) > 0 || len(s.Tokens) != 2 {
		t.Errorf("after the revocations %v are found, and the tokens are %v", former, s.Tokens)
	}
}

func TestARecoveryThatLeavesOutARestoredNodeRevokesWhatThatTookOver(t *testing.T) {
	s, _ := Restore(nil)
	apply(t, s, Command{Found: &Found{First: Join{Name: "first", Addr: "a:1", Key: []byte{1}}, Copies: 3}})
	restored := s.View.Nodes[0]
	token := model.TokenRecord{ID: AdminTokenID(plainNamer{}, s.View, restored.ID), Note: AdminTokenNote(restored.Name)}
	apply(t, s, Command{RecordToken: &TokenChange{Token: token}})
	restored.ID = s.UnusedNode(time.Now())
	s.Recover(time.Now(), restored, nil, nil, func(model.QueueID) bool { return false })
	survivor := apply(t, s, Command{Join: &Join{Name: "second", Addr: "b:1", Key: []byte{2}}}).Node

	s.RevokeAdminTokensBut(plainNamer{}, survivor.ID)
	if !s.View.IsRevoked(token.ID) {
		t.Errorf("the tokens are %v", s.Tokens)
	}
}
