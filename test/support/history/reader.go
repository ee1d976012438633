package history

import (
	"slices"

	"github.com/ramify-mq/ramify/internal/wire"
)

// Place is what a cursor says.
type Place struct {
	Log        *Log
	Generation uint64
	wire.Place
}

// Reader records what an application applies of a stream or a state queue. It goes on through restarts from a saved cursor.
type Reader struct {
	name   string
	filter Filter
	at     Place
	// table has the offset of each entry that the application holds, for a state queue.
	table map[entryName]uint64
}

// Reader adds a reader that has been admitted at a place. It is taken to hold the entries from before that place.
func (p Place) Reader(name string, filter Filter) *Reader {
	l := p.Log
	defer l.queue.lock()()
	r := &Reader{name: name, filter: filter, at: p, table: map[entryName]uint64{}}
	for _, name := range l.names {
		if offset, exists := r.value(name, p.Next); exists {
			r.table[name] = offset
		}
	}
	return r
}

func (r *Reader) lock() (unlock func()) { return r.at.Log.queue.lock() }

func (r *Reader) report(rule Rule, format string, args ...any) {
	r.at.Log.queue.report(rule, "%s, at %+v of generation %d, "+format, append([]any{r.name, r.at.Place, r.at.Generation}, args...)...)
}

// first is the offset below which the reader's generation has no message.
func (r *Reader) first() uint64 { return r.at.Log.purgedBelow[r.at.Generation] }

func (r *Reader) wants(offset uint64) bool {
	return offset >= r.first() && r.filter.matches(r.at.Log.messages[offset].Message)
}

// value is what the reader's table should have of an entry when the head is at an offset.
func (r *Reader) value(name entryName, head uint64) (offset uint64, exists bool) {
	offset, exists = r.at.Log.value(name, head, r.first())
	return offset, exists && r.wants(offset)
}

// Applied records a message, and the place that its cursor names.
func (r *Reader) Applied(m Message, offset uint64, traits Traits, after Place) {
	defer r.lock()()
	l := r.at.Log
	if offset >= l.head() {
		r.report(Invented, "gets offset %d, and the head is %d", offset, l.head())
		return
	}
	switch stored := &l.messages[offset]; {
	case offset < r.at.Next:
		r.report(Repeated, "gets offset %d", offset)
	case stored.Message != m && !stored.expiry || stored.entryName() != traits.entryName() || stored.Delete != traits.Delete:
		r.report(Invented, "gets %v %+v at offset %d, which holds %v %+v", m, traits, offset, stored.Message, stored.Traits)
	case !r.wants(offset):
		r.report(Unwanted, "gets offset %d, which is purged or does not match", offset)
	case after.Next != offset+1:
		r.report(Missed, "gets offset %d with a cursor at %d", offset, after.Next)
	}
	r.passTo(offset)
	r.at.Next = offset + 1
	r.moveTo(after)
	if traits.Delete {
		delete(r.table, traits.entryName())
	} else if l.state {
		r.table[traits.entryName()] = offset
	}
}

// passTo demands a cause for each message that the reader is not given.
func (r *Reader) passTo(next uint64) {
	l := r.at.Log
	for offset := r.at.Next; offset < min(next, l.head()); offset++ {
		beforeSnapshot := l.messages[offset].Delete && offset < r.at.Since
		if r.wants(offset) && !l.replaced(offset) && !beforeSnapshot {
			r.report(Missed, "passes offset %d", offset)
		}
	}
}

func (r *Reader) moveTo(p Place) {
	if p.Log != r.at.Log || p.Generation != r.at.Generation || p.Next > p.Log.head() || p.Since > r.at.Since {
		r.report(Missed, "moves to %+v of generation %d", p.Place, p.Generation)
	} else if p.Next < r.at.Next {
		r.report(Repeated, "goes back to %d", p.Next)
	}
	r.passTo(p.Next)
	r.at = p
}

// Passed records that the cursor has moved without a message. A reader that follows the head must then hold exactly the queue's entries.
func (r *Reader) Passed(p Place, following bool) {
	defer r.lock()()
	r.moveTo(p)
	if !following {
		return
	}
	for _, name := range p.Log.names {
		want, exists := r.value(name, p.Next)
		if got, held := r.table[name]; held != exists || held && got != want {
			r.report(TableDiffers, "has offset %d of the entry %v (%v), and the queue had %d (%v)", got, name, held, want, exists)
		}
	}
}

// Gap records that the reader forgets all, and goes on from another place. Its own must be gone, and the new one the oldest that is kept.
func (r *Reader) Gap(to Place) {
	defer r.lock()()
	l := to.Log
	switch same := l == r.at.Log; {
	case same && to.Generation < r.at.Generation:
		r.report(Returned, "goes back to generation %d", to.Generation)
	case same && to.Generation == r.at.Generation && max(r.at.Next, r.at.Since) >= l.floor:
		r.report(NeedlessGap, "has a gap, and the floor is %d", l.floor)
	case same && to.Generation == r.at.Generation && max(to.Next, to.Since) <= r.at.Next:
		r.report(Repeated, "goes back to %+v at a gap", to.Place)
	}
	r.at = to
	clear(r.table)
	r.checkOldest()
}

// BeganAtOldest says that the reader has asked for all that is kept.
func (r *Reader) BeganAtOldest() {
	defer r.lock()()
	r.checkOldest()
}

func (r *Reader) checkOldest() {
	l := r.at.Log
	if l.state && r.at.Next > 0 || r.at.Next > max(l.floor, r.first()) {
		r.report(Missed, "has not begun with the oldest that is kept: the floor is %d", l.floor)
	}
}

// Live records that a coherent reader counts itself live. It must have applied all that any writer has waited for.
func (r *Reader) Live() {
	defer r.lock()()
	l := r.at.Log
	for offset := r.at.Next; offset < l.awaited && !l.state; offset++ {
		if r.wants(offset) {
			r.report(Stale, "is live without offset %d, and a wait for all below %d has returned", offset, l.awaited)
		}
	}
	for _, name := range l.names {
		if r.isStale(name) {
			r.report(Stale, "is live with an old value of the entry %v, and a wait for all below %d has returned", name, l.awaited)
		}
	}
}

// isStale reports whether the table has something for an entry that the queue has not had since the offset that was waited for.
func (r *Reader) isStale(name entryName) bool {
	l := r.at.Log
	want, exists := r.value(name, l.awaited)
	if got, held := r.table[name]; held {
		return got < l.awaited && (got != want || !exists)
	}
	return exists && !slices.ContainsFunc(l.versions[name], func(offset uint64) bool { return offset > want && l.messages[offset].Delete })
}
