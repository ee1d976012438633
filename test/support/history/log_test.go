package history

import (
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// followed is a queue with the messages a, b, a and the delete of b, all stored at the time 0, and a reader that stands before them.
type followed struct {
	*Reader
	log *Log
}

var followedTraits = []Traits{{Key: "a"}, {Key: "b"}, {Key: "a"}, {Key: "b", Delete: true}}

func newFollowed(h *History, mode model.Mode) followed {
	q := h.Queue("queue")
	f := followed{log: q.Log(mode)}
	f.log.Configured(model.Domain{Mode: mode, Retain: time.Second, TTL: time.Second})
	p := q.Producer()
	for offset, traits := range followedTraits {
		m := p.Put()
		f.log.Stored(m, uint64(offset), traits, 0)
		p.Confirmed(m, uint64(offset))
	}
	f.Reader = f.place(0).Reader("reader", nil)
	return f
}

func (f followed) place(next uint64) Place { return Place{Log: f.log, Place: wire.Place{Next: next}} }

func (f followed) read(offsets ...uint64) {
	for _, offset := range offsets {
		f.Applied(Message{Number: int(offset)}, offset, followedTraits[offset], f.place(offset+1))
	}
}

func (f followed) keep(floor uint64, age time.Duration, offsets ...uint64) {
	f.log.Floored(floor)
	f.log.Audit(0, wire.RangesOf(offsets...), int64(age))
}

func TestStreamsAndState(t *testing.T) {
	const stream, state = model.Stream, model.State
	for _, c := range []struct {
		name string
		mode model.Mode
		rule Rule
		play func(followed)
	}{
		{"all is read", stream, "", func(f followed) { f.read(0, 1, 2, 3); f.log.Awaited(4); f.Live() }},
		{"a message comes twice", stream, Repeated, func(f followed) { f.read(0, 1, 1) }},
		{"a message is left out", stream, Missed, func(f followed) { f.read(0, 2) }},
		{"the cursor passes a message", stream, Missed, func(f followed) { f.Passed(f.place(1), false) }},
		{"an offset has another message", stream, Invented, func(f followed) { f.Applied(Message{Number: 2}, 0, followedTraits[0], f.place(1)) }},
		{"a gap follows a discard", stream, "", func(f followed) { f.keep(2, time.Minute, 2, 3); f.Gap(f.place(2)); f.read(2) }},
		{"a gap has no cause", stream, NeedlessGap, func(f followed) { f.Gap(f.place(0)) }},
		{"a gap skips what is kept", stream, Missed, func(f followed) { f.keep(2, time.Minute, 2, 3); f.Gap(f.place(3)) }},
		{"a message is discarded early", stream, Lost, func(f followed) { f.keep(2, time.Millisecond, 2, 3) }},
		{"a purged message is read", stream, Unwanted, func(f followed) {
			f.log.Purged(4)
			f.Gap(Place{Log: f.log, Generation: 1})
			f.Applied(Message{}, 0, followedTraits[0], Place{f.log, 1, wire.Place{Next: 1}})
		}},
		{"a live reader lacks a message", stream, Stale, func(f followed) { f.read(0); f.log.Awaited(2); f.Live() }},

		{"replaced messages are left out", state, "", func(f followed) { f.read(2, 3); f.Passed(f.place(4), true); f.keep(0, 0, 2, 3) }},
		{"the newest is left out", state, Missed, func(f followed) { f.read(3) }},
		{"a table keeps a replaced value", state, TableDiffers, func(f followed) { f.Passed(f.place(2), true) }},
		{"a snapshot needs no older delete", state, "", func(f followed) {
			f.Reader = Place{Log: f.log, Place: wire.Place{Since: 4}}.Reader("snapshot", nil)
			f.Applied(Message{Number: 2}, 2, followedTraits[2], Place{Log: f.log, Place: wire.Place{Next: 3, Since: 4}})
			f.Passed(f.place(4), true)
		}},
		{"a live table has an old value", state, Stale, func(f followed) { f.read(0, 1); f.log.Awaited(3); f.Live() }},
		{"a live table lacks an entry", state, Stale, func(f followed) { f.log.Awaited(1); f.Live() }},
		{"an entry is discarded", state, Lost, func(f followed) { f.keep(4, time.Minute) }},
		{"the floor rises without a discard", state, NeedlessGap, func(f followed) { f.keep(4, 0, 2, 3) }},
		{"a replaced message is kept", state, Returned, func(f followed) { f.keep(0, 0, 0, 2, 3) }},
		{"an entry expires", state, "", func(f followed) { f.log.Expired(4, Traits{Key: "a", Delete: true}, int64(time.Minute)) }},
		{"an entry expires early", state, Lost, func(f followed) { f.log.Expired(4, Traits{Key: "a", Delete: true}, 0) }},
		{"a deleted entry expires", state, Unaccounted, func(f followed) { f.log.Expired(4, Traits{Key: "b", Delete: true}, int64(time.Minute)) }},
	} {
		t.Run(c.name, func(t *testing.T) {
			h := new(History)
			c.play(newFollowed(h, c.mode))
			expect(t, h, c.rule)
		})
	}
}
