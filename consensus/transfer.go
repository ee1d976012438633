package consensus

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/storage"
)

const (
	fetchBytes   = 4 << 20
	fetchEntries = 8192
	// The receiver asks again after fetchPatience.
	fetchPatience = 2 * ticksInSecond
)

// transfer is a checkpoint on its way to this member, which is behind the start of its leader's log. At its own pace,
// the member fetches the pieces of that, reads it, and fetches the live entries that it lacks. Only then is Raft shown it.
type transfer struct {
	first *wire.Raft
	// pieces have come so far, and lacking is the size of the rest.
	pieces  [][]byte
	lacking int64
	// snapshot is nil until the checkpoint has been read.
	snapshot *pb.Message
	decoded  Decoded
	missing  []uint64
	// askedAt is the tick of the last request, or -1 while a worker has the last answer.
	askedAt int
}

func (m *Member) beginTransfer(f *wire.Raft) {
	if f.Term < m.Term() {
		return
	}
	m.transfer = &transfer{first: f, pieces: [][]byte{f.Checkpoint}, lacking: f.CheckpointSize - int64(len(f.Checkpoint))}
	m.fetch()
}

// fetch takes the transfer's next step.
func (m *Member) fetch() {
	t := m.transfer
	t.askedAt = m.ticks
	switch {
	case t.lacking > 0:
		m.askForPiece(len(t.pieces))
	case t.snapshot == nil:
		m.decodeTransfer()
	case len(t.missing) > 0:
		m.Send(&wire.Fetch{Route: m.routeTo(t.first.From), Indexes: t.missing[:min(len(t.missing), fetchEntries)]})
	default:
		m.transfer = nil
		m.received[t.first.Index] = t.decoded
		m.step(t.snapshot)
	}
}

func (m *Member) askForPiece(number int) {
	first := m.transfer.first
	m.Send(&wire.FetchPiece{Route: m.routeTo(first.From), CheckpointPiece: wire.CheckpointPiece{Index: first.Index, Number: number}})
}

func (m *Member) routeTo(to model.CopyID) wire.Route {
	return wire.Route{Partition: m.Partition, From: m.Self, To: to}
}

func (m *Member) takePiece(f *wire.FetchedPiece) {
	t := m.transfer
	if t == nil || t.lacking <= 0 || f.From != t.first.From || f.Index != t.first.Index || f.Number != len(t.pieces) {
		return
	}
	if len(f.Data) == 0 {
		m.transfer = nil
		return
	}
	t.pieces = append(t.pieces, f.Data)
	t.lacking -= int64(len(f.Data))
	m.fetch()
}

func (m *Member) decodeTransfer() {
	t := m.transfer
	t.askedAt = -1
	snapshot := &pb.Snapshot{Metadata: &pb.SnapshotMetadata{Index: &t.first.Index, Term: &t.first.LogTerm}}
	var err, diskErr error
	m.Workers.Maintenance.Do(func() {
		snapshot.Data = slices.Concat(t.pieces...)
		t.pieces = nil
		var state []byte
		if snapshot.Metadata.ConfState, state, err = decodeCheckpoint(snapshot.Data); err == nil {
			t.decoded, err = m.Machine.Decode(state)
		}
		if err == nil {
			diskErr = m.Dir.RaiseFormat(t.decoded.Level.Format())
		}
	}, func() {
		if diskErr != nil {
			m.fail(fmt.Errorf("raising the directory's format: %w", diskErr))
		}
		if m.err != nil || m.transfer != t {
			return
		}
		if err != nil {
			m.transfer = nil
			m.Logger.Warn("refused a checkpoint", zap.Error(err))
			return
		}
		t.snapshot = messageOf(t.first)
		t.snapshot.Index, t.snapshot.LogTerm, t.snapshot.Snapshot = nil, nil, snapshot
		have, _ := slices.BinarySearch(t.decoded.Live, m.node.BasicStatus().GetCommit()+1)
		t.missing = t.decoded.Live[have:]
		m.fetch()
	})
}

func (m *Member) takeEntries(f *wire.Fetched) {
	t := m.transfer
	if t == nil || t.snapshot == nil || t.askedAt < 0 || f.From != t.first.From {
		return
	}
	if len(f.Entries) == 0 {
		m.transfer = nil
		return
	}
	asked := t.missing[:min(len(t.missing), len(f.Entries))]
	if !slices.EqualFunc(f.Entries, asked, func(entry wire.Entry, index uint64) bool { return entry.Index == index }) {
		return
	}
	entries := convert(f.Entries, func(entry wire.Entry) storage.Entry { return storage.Entry(entry) })
	t.askedAt = -1
	var err error
	m.Workers.Writer.Do(func() { err = m.Log.Adopt(entries) }, func() {
		if err != nil {
			m.fail(fmt.Errorf("writing the log: %w", err))
		}
		if m.err == nil && m.transfer == t {
			t.missing = t.missing[len(entries):]
			m.fetch()
		}
	})
}

func (m *Member) tickTransfer() {
	// Raft ignores a checkpoint that it turns out not to need.
	maps.DeleteFunc(m.received, func(index uint64, _ Decoded) bool { return index <= m.applied })
	switch t := m.transfer; {
	case t == nil:
	case t.first.Term < m.Term():
		m.transfer = nil
	case t.askedAt >= 0 && m.ticks-t.askedAt > fetchPatience:
		m.fetch()
	case t.askedAt < 0 && m.ticks%ticksInSecond == 0:
		m.askForPiece(-1)
	}
}

// offerPatience is how long a member that is being sent a checkpoint may be silent, before its leader starts over.
const offerPatience = 5 * ticksInSecond

// offer is the sender's side of a checkpoint's transfer.
type offer struct {
	heardAt int
	// pieces is nil until the checkpoint has been read once.
	pieces *storage.CheckpointPieces
}

// offerCheckpoint sends Raft's snapshot message with the first piece of the checkpoint. The member asks for the others.
// Raft waits for a report even if nothing could be sent. That comes after offerPatience.
func (m *Member) offerCheckpoint(message *pb.Message) {
	frame := frameOf(m.Partition, message)
	o := &offer{heardAt: m.ticks}
	m.sending[message.GetTo()] = o
	pieceBytes := m.PieceBytes(frame.To)
	var pieces *storage.CheckpointPieces
	var err error
	m.Workers.Reader.Do(func() {
		if pieces, err = m.Log.CheckpointPieces(pieceBytes); err == nil {
			frame.Checkpoint, err = pieces.Piece(0)
		}
	}, func() {
		switch {
		case errors.Is(err, storage.ErrNotFound) || err == nil && pieces.Index != frame.Index:
			o.giveUp()
		case err != nil:
			m.fail(err)
		case m.err == nil && m.sending[message.GetTo()] == o:
			if pieces.Size > int64(len(frame.Checkpoint)) {
				frame.CheckpointSize = pieces.Size
			}
			o.pieces = pieces
			o.heardAt = m.ticks
			m.Send(frame)
		}
	})
}

// giveUp makes the next tick report a failure to Raft.
func (o *offer) giveUp() { o.heardAt = -offerPatience }

func (m *Member) servePiece(f *wire.FetchPiece) {
	o := m.sending[uint64(f.From)]
	if o == nil || o.pieces == nil || o.pieces.Index != f.Index {
		return
	}
	o.heardAt = m.ticks
	if f.Number < 0 {
		return
	}
	answer := &wire.FetchedPiece{Route: m.routeTo(f.From), CheckpointPiece: wire.CheckpointPiece{Index: f.Index, Number: f.Number}}
	var err error
	m.Workers.Reader.Do(func() { answer.Data, err = o.pieces.Piece(f.Number) }, func() {
		if errors.Is(err, storage.ErrNotFound) {
			o.giveUp()
		} else if err != nil {
			m.fail(err)
			return
		}
		m.Send(answer)
	})
}

func (m *Member) serveFetch(f *wire.Fetch) {
	if o := m.sending[uint64(f.From)]; o != nil {
		o.heardAt = m.ticks
	}
	answer := &wire.Fetched{Route: m.routeTo(f.From)}
	// Above what it has applied, this member's log may differ from the one that the checkpoint is of.
	indexes := slices.DeleteFunc(f.Indexes, func(index uint64) bool { return index > m.applied })
	var entries []storage.Entry
	var err error
	m.Workers.Reader.Do(func() { entries, err = readEntries(m.Log, indexes, fetchBytes) }, func() {
		if err != nil {
			m.fail(err)
			return
		}
		for _, entry := range entries {
			answer.Entries = append(answer.Entries, wire.Entry(entry))
		}
		m.Send(answer)
	})
}

func (m *Member) tickOffers() {
	if len(m.sending) == 0 {
		return
	}
	for _, id := range slices.Sorted(maps.Keys(m.sending)) {
		if m.ticks-m.sending[id].heardAt > offerPatience {
			delete(m.sending, id)
			m.node.ReportSnapshot(id, raft.SnapshotFailure)
		}
	}
}
