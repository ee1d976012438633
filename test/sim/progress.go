package sim

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/ramify-mq/ramify/consensus"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/replica"
)

// unsettledCluster says what keeps the cluster from being whole, or nothing.
func (w *world) unsettledCluster() string {
	top := w.leader(model.TopologyPartition)
	if top == nil {
		return "the topology has no leader"
	}
	for _, m := range w.nodes {
		if _, member := top.view.Node(m.id); !member || !m.running() || !m.server.awake() || m.server.view.Version != top.view.Version {
			return m.name + " is down, or behind the view"
		}
	}
	for _, id := range append([]model.PartitionID{model.TopologyPartition}, w.shape.partitions...) {
		want, _ := top.view.Partition(id)
		switch s := w.leader(id); {
		case s == nil:
			return fmt.Sprintf("partition %d has no primary", id)
		case len(want.Voters) < 3 || want.Moving() || !s.member(id).InPlace():
			return fmt.Sprintf("partition %d is at %+v, and should be at %+v", id, s.member(id).Copies(), want)
		case slices.ContainsFunc(s.member(id).Copies(), func(c consensus.CopyStatus) bool { return !c.CaughtUp }):
			return fmt.Sprintf("partition %d has a copy that is behind: %+v", id, s.member(id).Copies())
		}
	}
	return ""
}

// unfinishedWork says what some client or queue still waits for, or nothing.
func (w *world) unfinishedWork() string {
	if w.away > 0 {
		return "a client is away"
	}
	for _, c := range w.clients {
		if waiting := c.unfinished(); waiting != "" {
			return c.name + " " + waiting
		}
	}
	for _, q := range w.queues {
		s := w.leader(q.Partition)
		if s == nil || s.primary(q) == nil {
			return q.Name + " has no primary"
		}
		if level := w.witness(q.Partition).state.Level(); level != model.LatestLevel {
			return fmt.Sprintf("the partition of %s is at level %d", q.Name, level)
		}
		if state := w.witness(q.Partition).state.Queue(q.ID); state != nil && state.Domain.TTL > 0 && state.Entries() > 0 {
			return q.Name + " has entries that have not expired"
		}
		if q.log != nil {
			continue
		}
		primary := s.partition(q.Partition).loop.Primary()
		if q.ledger != nil && q.ledger.ScheduledBy(primary.Time().Add(healPatience).UnixNano()) {
			return q.Name + " has scheduled messages that have not come due"
		}
		_, apps := primary.Census(q.ID)
		for _, app := range apps {
			if app.Lag+app.Held+app.Ready+app.Delayed+app.Dead > 0 {
				return fmt.Sprintf("%s has not drained: %+v", q.Name, app)
			}
		}
	}
	return ""
}

// unfinished says what the client still waits for, or nothing.
func (c *client) unfinished() string {
	switch {
	case !c.live() || c.queue.deleted:
		return "has no path to " + c.queue.Name
	case c.attachment.Queue().Domain.Version < c.queue.latestDomain(c.leader(model.TopologyPartition).view).Version:
		return "has not been told the latest settings"
	case slices.ContainsFunc(c.consumers, func(s *consumer) bool { return s.ended }):
		return "has a consumer that is refused"
	case c.producer != nil && len(c.producer.pending) > 0:
		return "has puts without a receipt"
	case c.producer != nil && c.producer.waits > 0:
		return "waits for the coherent readers"
	case slices.ContainsFunc(c.readers, (*reader).unfinished):
		return "has a reader that is not live at the head"
	case slices.ContainsFunc(c.subscribers, func(s *subscriber) bool { return !s.core.Live() }):
		return "has a subscriber that is not live"
	case slices.ContainsFunc(c.consumers, (*consumer).busy) || len(c.closing) > 0 || c.attachment.Confirmed() < c.observer.lastSeq:
		return "waits for a Confirm"
	}
	return ""
}

// inFlight says on which link something may have waited since the faults, or nothing.
func (w *world) inFlight() string {
	var ends []*end
	for _, m := range slices.Concat(w.nodes, w.proxies) {
		if !m.running() || m.hungUntil > w.now {
			return m.name + " is down"
		}
		ends = append(ends, m.server.ends...)
	}
	for _, c := range w.clients {
		ends = append(ends, c.ends...)
	}
	for _, e := range ends {
		if e.far.closed || e.owner.paused || e.delayUntil > w.now || max(e.lanes[controlLane].free, e.lanes[dataLane].free) > w.now+w.shape.latency {
			return fmt.Sprintf("the link from %s to %s has not healed", e.owner.name, e.far.owner.name)
		}
	}
	return ""
}

// differingCopies says how a copy differs from its primary in state, or in a message that it should keep, or nothing.
func (w *world) differingCopies() string {
	for _, id := range w.shape.partitions {
		primary := w.leader(id).member(id)
		want, live := stateOf(primary)
		if read := summarize(w.witness(id).state); read != want {
			return fmt.Sprintf("partition %d on its primary is\n%sand by its whole log\n%s", id, want, read)
		}
		for _, m := range w.nodes {
			member := m.server.member(id)
			if member == nil || member == primary {
				continue
			}
			if got, _ := stateOf(member); got != want {
				return fmt.Sprintf("partition %d on %s is\n%sand on its primary\n%s", id, m.name, got, want)
			}
			for _, index := range live {
				original, originalErr := primary.Log.Read(index)
				if entry, err := member.Log.Read(index); err != nil || originalErr != nil || !bytes.Equal(entry.Data, original.Data) {
					return fmt.Sprintf("entry %d of partition %d on %s (%v) is not the primary's (%v)", index, id, m.name, err, originalErr)
				}
			}
		}
	}
	return ""
}

func stateOf(member *consensus.Member) (summary string, live []uint64) {
	var checkpoint bytes.Buffer
	frozen := member.Machine.Freeze()
	frozen.Take(new(work.Unlimited()))
	err := frozen.WriteCheckpoint(&checkpoint)
	state, unreadable := replica.Restore(checkpoint.Bytes())
	if err := errors.Join(err, unreadable); err != nil {
		panic(err)
	}
	return summarize(state), frozen.Live()
}

func summarize(state *replica.State) string {
	var text strings.Builder
	fmt.Fprintf(&text, "level %d, retired: %v, live: %v\n", state.Level(), state.Retired(), state.Live())
	for _, q := range state.Queues() {
		fmt.Fprintf(&text, "%+v: next %d, kept %v in %d messages and %d bytes, held %d bytes, expired %d, urgent %v\n",
			q.Queue, q.Next, q.Kept(offsets.Everything), q.Messages, q.Bytes, q.BacklogBytes(), q.Expired, q.Urgent.All())
		if q.Domain.Mode.Followed() {
			fmt.Fprintf(&text, "  floor %d, %d entries\n", q.Floor(), q.Entries())
		}
		for offset := range q.Due(math.MaxInt64-1, 0, math.MaxInt).Offsets {
			fmt.Fprintf(&text, "  offset %d is due at %d\n", offset, q.DueAt(offset, 0))
		}
		for _, a := range q.Holders() {
			fmt.Fprintf(&text, "  %s: generation %d, max lag %v, expired %d, unsettled %v, dead %v, sifted %d, %+v, retries %v\n", a.Name, a.Generation,
				a.MaxLag, a.Expired, a.Unsettled().All(), a.Dead.All(), a.FilteredTo, a.Attendance, slices.Collect(a.Retries(a.Unsettled().All().Union(a.Dead.All()))))
			fmt.Fprintf(&text, "    scheduled %v, ages %v, deaths %v\n", a.Scheduled().All(), timesOf(a.Restarted()), timesOf(a.Died()))
		}
	}
	return text.String()
}

// timesOf lists each offset of a table with its time.
func timesOf(table *offsets.Timetable) (times [][2]int64) {
	for offset := range table.Members().All().Offsets {
		times = append(times, [2]int64{int64(offset), table.At(offset)})
	}
	return times
}
