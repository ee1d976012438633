package consensus

import (
	"errors"
	"maps"
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/storage"
)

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
