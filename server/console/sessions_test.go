package console

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
)

// SetClock lets the tests that need a cluster, and so are outside the package, move time.
func (c *Console) SetClock(now func() time.Time) { c.sessions.now = now }

func TestTicketsAreFewAndShortLived(t *testing.T) {
	errDialled := errors.New("the ticket was accepted")
	s := newSessions(Config{Dial: func(context.Context, string) (*client.Client, error) { return nil, errDialled }})
	now := time.Now()
	s.now = func() time.Time { return now }
	expect := func(what, code string, want error) {
		t.Helper()
		if _, err := s.signIn(t.Context(), code); !errors.Is(err, want) {
			t.Errorf("%s: %v", what, err)
		}
	}
	var codes []string
	for range maxTickets + 1 {
		now = now.Add(time.Millisecond)
		codes = append(codes, s.issue("token", time.Time{}))
	}
	expect("the oldest of too many", codes[0], errBadTicket)
	expect("the next", codes[1], errDialled)
	expect("the same again", codes[1], errBadTicket)
	expect("none", "", errBadTicket)
	now = now.Add(ticketLife)
	expect("an old one", codes[maxTickets], errBadTicket)
}

func TestAPreviewIsBoundedAndTellsTextFromBytes(t *testing.T) {
	for body, want := range map[string]preview{
		"":                        {},
		"a\tb\n":                  {Text: "a\tb\n", Size: 4},
		"1234567€":                {Text: "1234567", Size: 10, Cut: true},
		"\x1b[31ma":               {Text: "\x1b[31ma", Size: 6},
		"\x00a":                   {Text: "0061", Binary: true, Size: 2},
		strings.Repeat("\x80", 9): {Text: "80808080", Binary: true, Size: 9, Cut: true},
	} {
		if got := previewOf([]byte(body), 8, 4); got != want {
			t.Errorf("%q gives %+v, want %+v", body, got, want)
		}
	}
}
