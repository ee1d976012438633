package leaf

import (
	"errors"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// savedCursor is one that a user may have in a file. Every later release must read it.
const savedCursor = "c1_tavAzgOFgICAgBCsAgKAgICAIIeAgIAgu0GHbQ"

func TestASavedCursorMeansWhatItDid(t *testing.T) {
	origin := originOf(&wire.Opened{Queue: model.Queue{ID: 300, Name: "state/prices", Generation: 2}, Founding: 1<<39 + 5})
	want := Cursor{origin, wire.Place{Next: 1 << 33, Since: 1<<33 + 7}}
	for _, text := range []string{savedCursor, "\uFEFF" + savedCursor + "\r\n"} {
		if got, err := ParseCursor(text); got != want || err != nil {
			t.Errorf("%q was read as %+v, %v", text, got, err)
		}
	}
	if want.String() != savedCursor {
		t.Errorf("the cursor is written as %s", want)
	}
}

func TestACursorWithOneCharacterChangedAddedOrLostIsRefused(t *testing.T) {
	const characters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_=+/."
	for at := range len(savedCursor) + 1 {
		before, after := savedCursor[:at], savedCursor[min(at+1, len(savedCursor)):]
		damaged := []string{before, before + after}
		for _, c := range characters {
			damaged = append(damaged, before+string(c)+after, before+string(c)+savedCursor[at:])
		}
		for _, text := range damaged {
			if _, err := ParseCursor(text); text != savedCursor && !errors.Is(err, ErrInvalid) {
				t.Errorf("%q gives %v", text, err)
			}
		}
	}
}

func TestACursorThatWasSavedBadlyIsRefusedWithTheCause(t *testing.T) {
	for text, cause := range map[string]string{"\r\n": "empty", "\xff\xfec\x001\x00_\x00": "UTF-16"} {
		if _, err := ParseCursor(text); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q gives %v", text, err)
		}
	}
}
