package sim

import (
	"math"
	"slices"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/ramify-mq/ramify/consensus"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/test/support/history"
)

// witness reads a partition's log as it is committed, and tells each queue's ledger what the entries do.
// Its own state never goes through a checkpoint, so it is also what the copies are compared with.
type witness struct {
	*world
	state *replica.State
	// last is the index of the latest entry, and time the latest that any entry has had.
	last uint64
	time int64
	// beganInDoubt says that a clock was wrong at the first entry. If only two voters answered then, nothing told them whose.
	beganInDoubt bool
	// receiptTimes has the partition's time at the date of each receipt.
	receiptTimes map[int64]int64
	// refusals has those that have been judged. Each is repeated to all the later batches of its producer.
	refusals map[*model.Error]bool
	// appNames outlasts the apps, since the state is already past an entry when its operations are read.
	appNames map[appKey]string
}

type appKey struct {
	queue model.QueueID
	app   replica.AppID
}

func (w *world) witness(id model.PartitionID) *witness {
	if w.witnesses[id] == nil {
		w.witnesses[id] = &witness{world: w, state: replica.NewState(), refusals: map[*model.Error]bool{}, appNames: map[appKey]string{},
			receiptTimes: map[int64]int64{}}
	}
	return w.witnesses[id]
}

// watched is the state machine of a copy, which shows the witness each entry first.
type watched struct {
	consensus.Machine
	witness *witness
	server  *server
	applied uint64
	// term is 0 unless the copy leads. No two primaries of a run have the same.
	term int
	// usedAt is when a channel to each queue last ended, in this term.
	usedAt map[model.QueueID]time.Duration
}

// watch puts the witness in front of a copy that the loop has just opened, if there is one. The copy has replayed its
// committed entries by then, and may be the first to have applied some, so the witness reads those from its log.
func (r *runner) watch() {
	p, ok := r.core.(*loop.Partition)
	if !ok || p.Member() == nil {
		return
	}
	member := p.Member()
	if _, done := member.Machine.(*watched); done {
		return
	}
	m := &watched{Machine: member.Machine, witness: r.server.witness(p.Partition), server: r.server, applied: member.Log.HardState().Commit}
	for index := m.witness.last + 1; index <= m.applied; index++ {
		if entry, err := member.Log.Read(index); err == nil && pb.EntryType(entry.Kind) == pb.EntryNormal && len(entry.Data) > 0 {
			m.witness.read(index, entry.Data, m)
		}
	}
	member.Machine = m
}

func (m *watched) Apply(index uint64, entry []byte) (work.Units, error) {
	m.applied = index
	if index > m.witness.last {
		m.witness.read(index, entry, m)
	}
	return m.Machine.Apply(index, entry)
}

func (m *watched) Lead(leading bool) {
	m.Machine.Lead(leading)
	m.term = 0
	if leading {
		m.witness.lastTerm++
		m.term = m.witness.lastTerm
		m.usedAt = map[model.QueueID]time.Duration{}
	}
}

// primary is nil unless the server believes that it is the primary of a queue.
func (s *server) primary(q *queue) *watched {
	if member := s.member(q.Partition); member != nil {
		if m, ok := member.Machine.(*watched); ok && m.term != 0 {
			return m
		}
	}
	return nil
}

// judgedTerm is the term in which the ledger judges this primary. It is 0 for one that lacks some of the log.
func (m *watched) judgedTerm() int {
	if m.applied < m.witness.last {
		return 0
	}
	return m.term
}

// unused is how long the copy has led without a channel to a queue. A copy that does not lead cannot know, and says for ever.
func (m *watched) unused(q *queue) time.Duration {
	switch usedAt, used := m.usedAt[q.ID]; {
	case m.term != 0 && len(m.server.observedChannels(q)) > 0:
		return 0
	case m.term != 0 && used:
		return m.server.now - usedAt
	}
	return math.MaxInt64
}

func (w *witness) read(index uint64, entry []byte, first *watched) {
	head := wire.NewDecoder(entry)
	head.Uint()
	if w.last == 0 {
		w.beganInDoubt = w.now < w.clocksRightAt
	}
	w.last = index
	w.time = max(w.time, head.Int())
	w.announce(replica.OpsOf(entry))
	applied, err := w.state.Apply(index, entry)
	if err != nil {
		panic(err)
	}
	w.judgeEntry(applied)
	defer w.auditStreams()
	if len(applied.Messages) > 0 {
		w.readMessages(w.everyQueue[applied.Queue-1], applied)
	}
	if applied.Receipt != nil {
		w.readPut(applied, entry)
		return
	}
	for _, op := range applied.Ops {
		if shown := op; w.trace != nil {
			shown.Declared = nil
			w.log("LOG %d: %s %+v", w.last, w.appNames[appKey{op.Queue, op.App}], shown)
		}
		switch q := w.everyQueue[op.Queue-1]; {
		case q.deleted:
		case q.ledger != nil:
			w.readOp(q, op, first)
		case q.log != nil:
			w.readStreamOp(q, op)
		}
	}
	for _, q := range w.queues {
		if state := w.state.Queue(q.ID); state != nil && q.ledger != nil {
			q.ledger.Changing = state.Busy()
			if state.Busy() {
				w.counts["steps that left a queue busy"]++
			} else {
				q.ledger.Audit(holdingsOf(state))
			}
		} else if w.state.Deleted(q.ID) && !q.deleted {
			w.history.Report(history.Lost, "%s is deleted without a cause", q.Name)
		}
	}
}

// announce tells the ledgers of the entry that is about to be applied, and of those of its operations that a state does not report in full.
func (w *witness) announce(ops []replica.Op) {
	_, ahead := w.state.Clock()
	for _, q := range w.queues {
		if q.ledger == nil || w.witnesses[q.Partition] != w {
			continue
		}
		q.ledger.Reached(w.time, w.state.Level(), ahead)
		for _, op := range ops {
			switch op.Kind {
			case replica.OpLevel:
				q.ledger.Raised(op.Level)
			case replica.OpClock:
				w.counts.countIf(q.ledger.ScheduledBy(math.MaxInt64), "dates corrected with messages scheduled")
				q.ledger.DateCorrected(op.Ahead)
			}
		}
		for _, op := range ops {
			if op.Kind == replica.OpDue && op.Queue == q.ID && !q.deleted {
				q.ledger.CalledDue(op.Offsets)
				q.comingDue = &order{record: (*history.Ledger).CameDue, messages: op.Offsets}
			}
		}
	}
}

// clockError is more than the hosts' usual errors can add up to, and less than a wrong clock is.
const clockError = time.Minute

// judgeEntry holds the partition's clock against the true one, and its level against the nodes'.
func (w *witness) judgeEntry(applied replica.Applied) {
	w.counts.countIf(applied.Packed, "packs")
	truth := epoch.Add(w.now).UnixNano()
	ahead, dateAhead := time.Duration(w.time-truth), time.Duration(w.state.Date(w.time)-truth)
	if ahead > clockError || dateAhead > clockError && !w.beganInDoubt || dateAhead < -2*clockError {
		w.history.Report(misled, "entry %d has the time %v, and the date %v", w.last, ahead, dateAhead)
	}
	for _, m := range w.nodes {
		if m.id != 0 && m.server != nil && m.server.id == m.id && m.level < w.state.Level() {
			w.history.Report(breach, "entry %d is of level %d, and %s of level %d", w.last, w.state.Level(), m.name, m.level)
		}
	}
}

func (w *witness) readPut(applied replica.Applied, entry []byte) {
	q, state := w.everyQueue[applied.Queue-1], w.state.Queue(applied.Queue)
	if _, seen := w.receiptTimes[applied.Receipt.Time]; !seen {
		w.receiptTimes[applied.Receipt.Time] = w.time
	}
	if applied.Stored.Len() > 0 && q.ledger != nil {
		contents, _ := state.BatchAt(applied.Stored.First).Open(entry)
		for offset, encoded := range contents.Parcel.Messages(wire.Ranges{applied.Stored}) {
			traits := traitsOf(encoded)
			w.log("LOG %d: %s has %+v at offset %d", w.last, q.Name, traits, offset)
			q.ledger.Stored(decodeMessage(encoded), offset, traits, w.time)
		}
	}
	if refusal := applied.Receipt.Error; refusal != nil && refusal.Code == model.CodeQueueFull && !w.refusals[refusal] {
		w.refusals[refusal] = true
		w.counts["puts to a full queue"]++
		if q.log != nil && !q.log.Changing {
			q.log.Full()
		} else if q.ledger != nil && !q.ledger.Changing {
			q.ledger.Full()
		}
	}
}

func holdingsOf(q *replica.Queue) (all []history.Holdings) {
	for _, app := range q.Apps {
		all = append(all, history.Holdings{Era: history.Era{App: app.Name, Generation: app.Generation}, Expired: app.Expired,
			Unsettled: app.Unsettled().All(), Scheduled: app.Scheduled().All(), Dead: app.Dead.All(),
			Attempts: func(offset uint64) (uint32, int64) { return app.Retry(offset).Failures, app.Retry(offset).Due }})
	}
	return all
}

// readOp tells the ledger which messages an operation has changed, and the ledger demands a cause for each.
// Of an operator's order it tells only that it has happened, and the ledger works out what it should have done.
func (w *witness) readOp(q *queue, op replica.Op, first *watched) {
	l, app, changed := q.ledger, w.appNames[appKey{q.ID, op.App}], op.Offsets.Union(op.Dead)
	switch op.Kind {
	case replica.OpDeclare:
		w.counts.countIf(op.Declared.Domain.Version > 0, "changes of settings")
		if op.Declared.Domain.HasDeadTTL && w.state.Level() < model.Level5 {
			w.history.Report(breach, "%s is given a dead TTL at level %d", q.Name, w.state.Level())
		}
		l.Configured(op.Declared.Domain)
		if q.Domain.Mode == model.Priority {
			w.registered(q, replica.Op{Name: model.DefaultApp})
		}
	case replica.OpRegister:
		w.registered(q, op)
	case replica.OpUnregister:
		w.counts["apps removed"]++
		l.Removed(app)
	case replica.OpSeek:
		w.counts["seeks"]++
		l.Sought(history.Era{App: app, Generation: op.Generation}, w.generation(q, op.App), op.From, w.time)
	case replica.OpSettle:
		l.Acked(app, changed)
	case replica.OpFilterOut:
		l.Skipped(app, changed)
	case replica.OpExpire:
		w.counts["messages expired"] += changed.Len()
		l.ExpiredByOldRules(app, changed, w.time)
	case replica.OpExpireAged:
		w.counts["messages expired"] += op.Offsets.Len()
		w.counts["dead letters expired"] += op.Dead.Len()
		l.Expired(app, changed, w.time)
	case replica.OpDue:
		w.counts["messages come due"] += changed.Len()
		q.comingDue.happened(l)
	case replica.OpFail:
		w.counts["messages dead"] += op.Dead.Len()
		w.counts.countIf(op.Cause == replica.Crashed, "crashes charged")
		l.Failed(app, changed, failureOf(op), w.time)
	case replica.OpPurge, replica.OpPurgeDead, replica.OpRedrive, replica.OpPurgeNamed, replica.OpPurgeDeadNamed, replica.OpRedriveNamed, replica.OpRetry:
		w.counts[orderKinds[op.Kind].counted] += changed.Len()
		w.counts["delays ended by a retry"] += op.Undelayed.Len()
		w.orders[op.Change-1].happened(l)
	case replica.OpTrim:
		w.counts["histories trimmed"]++
		l.Trimmed()
	case replica.OpDelete:
		w.counts["queues removed"]++
		l.Deleted()
		q.remake(w.world)
	case replica.OpRetire:
		// The entry may also have gone on to remove a queue that was not disposable.
		if slices.ContainsFunc(w.state.Retired(), func(retired model.Queue) bool { return retired.ID == q.ID }) {
			w.counts["queues deleted when idle"]++
			l.Retired(w.time, first.unused(q))
			q.remake(w.world)
		}
	}
}

func failureOf(op replica.Op) history.Failure {
	switch op.Cause {
	case replica.Crashed:
		return history.Failure{Verdict: wire.Crash}
	case replica.Rejected:
		return history.Failure{Verdict: wire.Reject, Reason: op.Reason}
	}
	return history.Failure{Verdict: wire.Release, Wait: op.Wait, Reason: op.Reason}
}

// app is nil if the entry has gone on to remove the app, or its queue.
func (w *witness) app(q *queue, name string) *replica.App {
	if state := w.state.Queue(q.ID); state != nil {
		return state.AppNamed(name)
	}
	return nil
}

// generation makes one up for an app that the entry has gone on to remove.
func (w *witness) generation(q *queue, id replica.AppID) uint64 {
	if state := w.state.Queue(q.ID); state != nil && state.App(id) != nil {
		return state.App(id).Generation
	}
	return math.MaxUint64 - uint64(id)
}

func (w *witness) registered(q *queue, op replica.Op) {
	if state := w.app(q, op.Name); state != nil && !q.ledger.Has(op.Name) {
		w.appNames[appKey{q.ID, state.ID}] = op.Name
		q.ledger.Registered(history.Era{App: op.Name, Generation: state.Generation}, q.app(op.Name).selection.matches, op.From, w.time)
	}
	if op.MaxLag != nil && q.ledger.Has(op.Name) {
		q.ledger.LagLimited(op.Name, *op.MaxLag)
	}
}
