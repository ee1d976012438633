package replica

import (
	"iter"
	"math"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	maxRetryDelay = 10 * time.Minute
	// suspectAfter is the number of attempts after which a crash makes a suspect, however many attempts are left.
	suspectAfter = 3
	// maxReasonBytes bounds the different reasons of one app's dead letters, each with reasonOverhead.
	maxReasonBytes = 4 << 20
	reasonOverhead = 64
)

// Retry is the record of a message's failed attempts. A message that has had none has the zero value.
type Retry struct {
	// Failures counts the attempts since the last redrive, and forgiven those before it.
	Failures, forgiven uint32
	// Behind, unless 0, is the queue's next offset when the message was last redriven or came due. In key order, it comes just before
	// that offset. Return is the queue's count of such operations then, which orders those that had no put between them.
	Behind, Return uint64
	// Crashed says that a consumer has crashed with it.
	Crashed bool
	// Due is the time before which it is not delivered, by the partition's clock.
	Due    int64
	reason reasonID
}

// Charges names the present attempt. A redrive does not lower it, so no verdict from before one fits an attempt after it.
func (r Retry) Charges() uint32 { return r.forgiven + r.Failures }

// Suspect reports whether the message may be what crashes its consumers, and so must be tried alone.
// That is so when a consumer has crashed with it, and it has either failed often or has at most two attempts left.
func (r Retry) Suspect(domain *model.Domain) bool {
	return r.Crashed && (r.Failures >= suspectAfter || domain.MaxAttempts > 0 && int(r.Failures) >= domain.MaxAttempts-2)
}

// backoff is the wait after a release that names none, of a message that had cost so many attempts before.
func backoff(domain *model.Domain, failures uint32) time.Duration {
	return max(domain.RetryDelay, min(min(domain.RetryDelay, maxRetryDelay)<<min(failures, 20), maxRetryDelay))
}

// Retry returns the record of one message.
func (a *App) Retry(offset uint64) Retry { return a.retries.At(offset) }

// Retries cuts messages into runs that have the same record.
func (a *App) Retries(messages wire.Ranges) iter.Seq[offsets.Run[Retry]] {
	return a.retries.Runs(messages)
}

// Untried reports whether none of the app's messages has cost an attempt.
func (a *App) Untried() bool { return a.retries.Empty() }

// Reason is why a dead letter is dead. It is empty for any other message.
func (a *App) Reason(offset uint64) string { return a.reasons.byID[a.Retry(offset).reason].text }

// fail charges messages an attempt. It returns those that will be tried again, and those that have died.
func (a *App) fail(op *Op, messages wire.Ranges, domain *model.Domain, s *step) (again, dead wire.Ranges) {
	runs := slices.Collect(a.retries.Runs(a.Unsettled().Among(messages)))
	for _, run := range runs {
		retry := Retry{Failures: min(run.Value.Failures+1, math.MaxInt32), forgiven: run.Value.forgiven, Behind: run.Value.Behind, Return: run.Value.Return}
		if op.Cause == Rejected || domain.MaxAttempts > 0 && int(retry.Failures) >= domain.MaxAttempts {
			retry.reason = a.reasons.add(deathReason(op, retry.Failures), run.Len())
			dead = dead.Append(run.Range)
		} else {
			retry.Crashed = run.Value.Crashed || op.Cause == Crashed
			if op.Wait > 0 {
				retry.Due = s.now + int64(op.Wait)
			} else if op.Wait < 0 {
				retry.Due = s.now + int64(backoff(domain, run.Value.Failures))
			}
			again = again.Append(run.Range)
		}
		a.retries.Set(run.Range, retry)
	}
	a.Unsettled().Remove(dead)
	a.Dead.Add(dead)
	a.noteDeaths(dead, s)
	s.spend(len(runs))
	return again, dead
}

// redrive gives those of some messages that are dead letters all their attempts again, and returns them.
func (q *Queue) redrive(a *App, messages wire.Ranges, s *step) (letters wire.Ranges) {
	letters = a.Dead.Take(messages)
	runs := slices.Collect(a.retries.Runs(letters))
	a.forgetRetries(letters)
	for _, run := range runs {
		a.retries.Set(run.Range, Retry{forgiven: run.Value.Charges(), Behind: q.pending.Behind, Return: q.returns})
	}
	a.Unsettled().Add(letters)
	a.restartAges(letters, s)
	s.spend(len(runs))
	return letters
}

// Delayed returns those of some messages that wait, at a time, for their next attempt.
func (a *App) Delayed(messages wire.Ranges, now int64) (delayed wire.Ranges) {
	for run := range a.retries.Runs(messages) {
		if run.Value.Due > now {
			delayed = delayed.Append(run.Range)
		}
	}
	return delayed
}

// endDelays ends the wait of those of some messages that have one, and returns them.
func (a *App) endDelays(messages wire.Ranges, s *step) (delayed wire.Ranges) {
	delayed = a.Delayed(messages, s.now)
	for _, run := range slices.Collect(a.retries.Runs(delayed)) {
		run.Value.Due = 0
		a.retries.Set(run.Range, run.Value)
		s.spend(1)
	}
	return delayed
}

// forgetRetries drops the records of some messages, and returns the number of runs that it has looked at.
func (a *App) forgetRetries(messages wire.Ranges) (runs int) {
	if a.retries.Empty() {
		return 0
	}
	for run := range a.retries.Runs(messages) {
		runs++
		if run.Value.reason != 0 {
			a.reasons.remove(run.Value.reason, run.Len())
		}
	}
	for _, r := range messages {
		a.retries.Set(r, Retry{})
	}
	return runs
}

// reasons has each different reason of an app's dead letters once.
type reasons struct {
	byID   map[reasonID]reason
	byText map[string]reasonID
	last   reasonID
	bytes  int
}

type reasonID uint64

type reason struct {
	text     string
	messages int
}

func (rs *reasons) add(text string, messages int) reasonID {
	if rs.byText[text] == 0 && rs.bytes+len(text)+reasonOverhead > maxReasonBytes {
		text = reasonNotKept
	}
	id := rs.byText[text]
	if id == 0 {
		rs.last++
		id = rs.last
	}
	rs.put(id, reason{text, rs.byID[id].messages + messages})
	return id
}

func (rs *reasons) put(id reasonID, r reason) {
	if rs.byID == nil {
		rs.byID, rs.byText = map[reasonID]reason{}, map[string]reasonID{}
	}
	if _, known := rs.byID[id]; !known {
		rs.bytes += len(r.text) + reasonOverhead
	}
	rs.byID[id] = r
	rs.byText[r.text] = id
}

func (rs *reasons) remove(id reasonID, messages int) {
	r := rs.byID[id]
	r.messages -= messages
	if r.messages > 0 {
		rs.byID[id] = r
		return
	}
	rs.bytes -= len(r.text) + reasonOverhead
	delete(rs.byID, id)
	delete(rs.byText, r.text)
}
