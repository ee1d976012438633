package proxy

import (
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/routing"
	"github.com/ramify-mq/ramify/stream"
)

const (
	// entryPatience is how long a replica waits for an entry that its primary believes it has.
	entryPatience = 3 * time.Second
	// readAhead is the number of held frames whose entries are read together.
	readAhead = 64
)

// Log is a replica's own copy of the partition's log.
type Log interface {
	stream.Copy
	// Batch returns the messages of an entry that is in memory.
	Batch(index, term uint64) ([]byte, bool)
	// Await calls wake when the first of the entries may have come into memory, from disk or from the primary.
	Await(indexes []uint64, wake func())
}

// downwardStream keeps the order of the frames from the parent, when one of them has to wait for the disk.
type downwardStream struct {
	log        Log
	batchCache wire.BatchCache
	// held has the frames that wait, because the first needs an entry that is not in memory. Credit bounds their number.
	held      []wire.ChannelFrame
	heldSince time.Time
	// awaiting is set while the log is reading entries for them.
	awaiting bool
}

// receive forwards a frame, or holds it if it cannot go yet.
func (r *Relay) receive(now time.Time, frame wire.ChannelFrame) error {
	s := &r.down
	if d, ok := frame.(*wire.Deliver); ok && !d.FromLog {
		if err := s.batchCache.Complete(d); err != nil {
			return err
		}
		r.memory.chargeCache(s.batchCache.Bytes())
		if r.memory.overrunBy(d) {
			r.Close(errNoMemory)
			return nil
		}
	}
	if len(s.held) > 0 || !r.forward(now, frame) {
		s.held = append(s.held, frame)
		if len(s.held) == 1 {
			s.heldSince = now
		}
	}
	return nil
}

// resume forwards the held frames as far as it can, and returns when it will give up on the rest.
func (r *Relay) resume(now time.Time) time.Time {
	s := &r.down
	for len(s.held) > 0 && !r.memory.stillWaits() && r.forward(now, s.held[0]) {
		s.held[0] = nil
		s.held = s.held[1:]
		s.heldSince = now
	}
	if len(s.held) == 0 {
		r.memory.endWaiting()
		return time.Time{}
	}
	if r.memory.waiting {
		s.heldSince = now
		return now.Add(budget.RetryEvery)
	}
	var indexes []uint64
	for _, frame := range s.held[:min(len(s.held), readAhead)] {
		if d, ok := frame.(*wire.Deliver); ok && d.FromLog {
			indexes = append(indexes, d.Index)
		}
	}
	due := s.heldSince.Add(entryPatience)
	if !now.Before(due) {
		r.Close(model.Errorf(model.CodeUnavailable, "a replica could not find entry %d in its log", indexes[0]))
	} else if !s.awaiting {
		s.awaiting = true
		s.log.Await(indexes, func() {
			s.awaiting = false
			r.Wake()
		})
	}
	return due
}

// forward passes a frame down. It reports false if the frame needs an entry that is not in memory, or must wait for room there.
func (r *Relay) forward(now time.Time, frame wire.ChannelFrame) bool {
	switch f := frame.(type) {
	case *wire.Deliver:
		return r.deliver(now, f)
	case *wire.Recall:
		if up := r.demand.byID[f.Group]; up != nil {
			for g, held := range up.class.Holders(f.Offsets) {
				g.Recall(held)
			}
		}
	case *wire.Confirm:
		for _, refusal := range f.Refusals {
			if up := r.demand.byID[refusal.Group]; up != nil {
				up.class.RefuseWith(refusal)
			}
		}
		r.router.Pass(f.Seq)
	case *wire.Gap:
		for _, c := range r.router.Children() {
			c.Send(&wire.Gap{Channel: c.Channel(), Reason: f.Reason})
		}
	}
	return true
}

func (r *Relay) deliver(now time.Time, d *wire.Deliver) bool {
	source := &routing.Source{Index: d.Index, Term: d.Term, Time: d.Time, Batch: d.Batch, Parcel: d.Parcel}
	if d.FromLog && !r.fill(source) {
		r.memory.beforeRead(d.EntryBytes)
		// If all its groups have been removed, the delivery is dropped, since its entry may be gone for good.
		return !slices.ContainsFunc(d.Targets, func(t wire.Target) bool { return r.demand.byID[t.Group] != nil })
	}
	if !r.memory.admits(source, d.FromLog) {
		return false
	}
	for _, t := range d.Targets {
		up := r.demand.byID[t.Group]
		switch {
		case up == nil:
		case d.Index == 0:
			// A delivery that names no entry of the log is a broadcast.
			up.class.Spread(source, t.Offsets)
		default:
			up.receivedMessages += int64(t.Offsets.Len())
			up.receivedBytes += int64(source.Parcel.Size(t.Offsets))
			if left := up.class.Place(source, t.Offsets, t.Stamp); len(left) > 0 {
				r.demand.giveBack(up, left)
			}
		}
	}
	r.router.Send(now)
	return true
}

// fill takes a source's messages from the replica's own log, and reports whether they were in memory.
func (r *Relay) fill(source *routing.Source) bool {
	batch, ok := r.down.log.Batch(source.Index, source.Term)
	if !ok {
		return false
	}
	parcel, err := wire.NewParcel(wire.Ranges{source.Batch}, batch)
	source.Parcel = parcel
	return err == nil
}
