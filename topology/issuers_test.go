package topology

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/internal/model"
)

func TestIssuersNeedLevel4AndAreBounded(t *testing.T) {
	s, _ := Restore(nil)
	expect := func(c Command, want model.Code) {
		t.Helper()
		result, err := s.Apply(c.Encode())
		if got := result.Error; err != nil || (got == nil) != (want == "") || got != nil && got.Code != want {
			t.Fatalf("got %v and %v, want %q", got, err, want)
		}
	}
	add := func(name string, get ...string) Command {
		return Command{PutIssuer: &model.Issuer{Name: name, Get: get}}
	}
	expect(Command{Found: &Found{Level: model.Level3}}, "")
	expect(add("shop"), model.CodeVersion)
	if EntryLevel(add("shop").Encode()) != model.Level4 || EntryLevel(Command{RemoveIssuer: "shop"}.Encode()) != model.Level4 {
		t.Error("a command about issuers could be written to a directory of format 3")
	}

	expect(Command{Raise: &Raise{From: s.View.Version, Level: model.Level4}}, "")
	for n := range maxIssuers {
		expect(add(fmt.Sprint(n)), "")
	}
	before := s.View
	expect(add("shop"), model.CodeLimit)
	expect(add("7", strings.Repeat("x", maxIssuerBytes)), model.CodeLimit)
	expect(add("7", "state"), "")
	expect(Command{RemoveIssuer: "3"}, "")
	expect(Command{RemoveIssuer: "3"}, model.CodeNotFound)

	s, _ = Restore(s.Checkpoint())
	earlier, _ := before.Issuer("7")
	replaced, _ := s.View.Issuer("7")
	if len(s.View.Issuers) != maxIssuers-1 || len(replaced.Get) != 1 || len(earlier.Get) != 0 {
		t.Errorf("there are %d issuers, and the one that was replaced is %+v, and was %+v", len(s.View.Issuers), replaced, earlier)
	}
}
