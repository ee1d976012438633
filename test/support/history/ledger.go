package history

import (
	"math"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// Ledger accounts for each message of a stored queue, for a caller that can see what the broker commits and dispatches.
// It is told of each commit once, in the log's order, and demands a cause for it in what the clients have said.
// It keeps one plain record for each message and app, so that it shares no cleverness with the broker.
// Times are the broker's, in Unix nanoseconds.
type Ledger struct {
	// Changing is set while the queue is in the middle of an operation, and what it holds is neither as before nor as after.
	Changing bool
	// audited is the place of the settings at the last Audit, when no operation was under way.
	audited int
	// trimmed is the offset below which history may have gone early.
	trimmed uint64
	queue   *Queue
	period  period
	// returns counts the operations that may have redriven messages or made them due.
	returns int
	// settings has all that the queue has had, and ends with the present ones.
	settings []model.Domain
	// messages is indexed by offset.
	messages []entry
	urgent   []uint64
	byID     map[string]uint64
	// accounts has those of the registered apps or, while there is none, one without a name that keeps messages for the first.
	accounts []*account
	removed  map[string]bool
	eras     map[Era]*era
	deleted  bool
}

// Era is an app from its registration or a seek until the next seek or its removal.
// Nothing that is said in one may have an effect in another.
type Era struct {
	App        string
	Generation uint64
}

// Traits is what a message has beside its name.
type Traits struct {
	Topic, Key, ID string
	Urgent, Delete bool
	Size           int
	Schedule       wire.Schedule
}

type entry struct {
	Message
	Traits
	time int64
	// settings is the place of those under which it was stored.
	settings int
	level    model.Level
	// waits says that it is scheduled, and has neither come due nor been retried for all apps.
	waits bool
	// purged says that a purge of the whole queue found it unsettled or scheduled.
	purged bool
	// In a Log, expiry marks a delete that the broker has made, and discarded a message whose retention has ended.
	expiry, discarded bool
}

// Ledger starts the queue's accounts. From then on they say what each app is owed.
func (q *Queue) Ledger() *Ledger {
	defer q.lock()()
	q.ledger = &Ledger{queue: q, byID: map[string]uint64{}, removed: map[string]bool{}, eras: map[Era]*era{}}
	q.ledger.accounts = []*account{q.ledger.newAccount(Era{}, nil)}
	return q.ledger
}

// Configured gives the queue settings, unless it has newer ones.
func (l *Ledger) Configured(domain model.Domain) {
	defer l.queue.lock()()
	if len(l.settings) == 0 || l.domain().Version < domain.Version {
		l.settings = append(l.settings, domain)
	}
}

// Trimmed says that history has given way to a full disk, so that retention promises nothing for the messages so far.
func (l *Ledger) Trimmed() { l.trimmed = uint64(len(l.messages)) }

func (l *Ledger) domain() *model.Domain { return &l.settings[len(l.settings)-1] }

// least is the lowest value that a setting has had since a message was stored.
func (l *Ledger) least(offset uint64, setting func(*model.Domain) int64) int64 {
	least := int64(math.MaxInt64)
	for i := l.messages[offset].settings; i < len(l.settings); i++ {
		least = min(least, setting(&l.settings[i]))
	}
	return least
}

// limit reads a setting for which 0 is no limit.
func limit[T time.Duration | int64 | int](value T) int64 {
	if value == 0 {
		return math.MaxInt64
	}
	return int64(value)
}

// Stored records the queue's next message.
func (l *Ledger) Stored(m Message, offset uint64, traits Traits, now int64) {
	q := l.queue
	defer q.lock()()
	if at, ok := q.find(m, "the log"); ok {
		q.place(at, offset, "the log")
	}
	if l.deleted || offset != uint64(len(l.messages)) {
		q.report(Lost, "message %v is stored at offset %d, after %d messages (the queue is deleted: %v)", m, offset, len(l.messages), l.deleted)
		return
	}
	l.messages = append(l.messages, entry{Message: m, Traits: traits, time: now, settings: len(l.settings) - 1, level: l.period.level})
	l.noteSchedule(offset)
	if traits.Urgent {
		l.urgent = append(l.urgent, offset)
	}
	if traits.ID != "" {
		first, seen := l.byID[traits.ID]
		if seen && now-l.messages[first].time < l.least(first, func(d *model.Domain) int64 { return int64(d.Dedup) }) {
			q.report(StoredTwice, "the ID %s is at offset %d, and within its window at %d", traits.ID, first, offset)
		}
		l.byID[traits.ID] = offset
	}
	for _, a := range l.accounts {
		a.standings = append(a.standings, standing{})
		l.give(a, offset)
	}
	if most := l.domain().MaxMessages; most > 0 && l.held() > most && !l.Changing {
		q.report(OverLimit, "with offset %d it holds %d messages, and its limit is %d", offset, l.held(), most)
	}
}

// Duplicate records a receipt, of the time given, which says that an earlier message had this one's ID.
func (p *Producer) Duplicate(m Message, id string, original uint64, now int64) {
	q, l := p.queue, p.queue.ledger
	defer q.lock()()
	p.end(m, refused)
	if original >= uint64(len(l.messages)) || id == "" || l.messages[original].ID != id {
		q.report(Lost, "message %v with the ID %q is taken for a duplicate of offset %d", m, id, original)
		return
	}
	longest := -l.least(original, func(d *model.Domain) int64 { return -int64(d.Dedup) })
	if age := now - l.messages[original].time; age > longest {
		q.report(Lost, "message %v is taken for a duplicate of offset %d, which is %v old", m, original, time.Duration(age))
	}
}

// Full records that a message has found no room for the number of messages.
func (l *Ledger) Full() {
	defer l.queue.lock()()
	if most := l.domain().MaxMessages; l.held() < limit(most) {
		l.queue.report(OverLimit, "a put is refused at %d messages, and the limit is %d", l.held(), most)
	}
}

func (l *Ledger) held() (count int64) {
	for offset := range l.messages {
		if l.heldForAny(uint64(offset)) {
			count++
		}
	}
	return count
}

func (l *Ledger) heldForAny(offset uint64) bool {
	return slices.ContainsFunc(l.accounts, func(a *account) bool { return a.standings[offset].place != gone })
}

// Deleted records the end of the queue, at an operator's word.
func (l *Ledger) Deleted() {
	defer l.queue.lock()()
	l.deleted, l.accounts = true, nil
}

// Retired records the end of the queue for being idle. It was last seen in use so long before.
func (l *Ledger) Retired(now int64, unused time.Duration) {
	q := l.queue
	defer q.lock()()
	shortest := int64(math.MaxInt64)
	for _, domain := range l.settings {
		shortest = min(shortest, limit(domain.IdleDelete))
	}
	if int64(unused) < shortest {
		q.report(Lost, "it is deleted as idle, %v after it was in use", unused)
	}
	if name := l.accounts[0].App; name != "" && l.domain().Mode == model.Fanout {
		q.report(Lost, "it is deleted as idle, and has the app %s", name)
	}
	for offset := range uint64(len(l.messages)) {
		if l.heldForAny(offset) || l.retained(offset, now) {
			q.report(Lost, "it is deleted as idle, and keeps offset %d", offset)
		}
	}
	l.deleted, l.accounts = true, nil
}

func (l *Ledger) check() {
	q := l.queue
	for _, p := range q.puts {
		if p.taken && p.offset >= uint64(len(l.messages)) {
			q.report(Lost, "message %v was given offset %d, and is not in the log", p.Message, p.offset)
		}
	}
	for _, a := range l.accounts {
		l.checkDrained(a)
	}
}
