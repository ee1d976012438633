package admin

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/consensus"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/rpc"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/server/runner"
)

// A backup takes each group's state, and then those of its entries that are still kept. It holds nothing back but the messages of state queues.

const backupPageEntries = 4096

// backupService hands out the pages of backups.
type backupService struct {
	*base
	states keptStates
}

// passOn gives a query to the leader of its group as that method, and hands the answer back unread.
func (s *backupService) passOn(method string) rpc.Method {
	return rpc.Method{Run: func(ctx context.Context, _ rpc.Origin, body json.RawMessage) (json.RawMessage, error) {
		query, err := rpc.ReadRequest[wire.StateQuery](body)
		if err != nil {
			return nil, err
		}
		if _, known := s.proc.View().Partition(query.Partition); !known {
			return nil, loop.ErrNotPrimary
		}
		return s.Calls.PrimaryOf(query.Partition)(ctx, wire.Call{Method: method, Body: body})
	}}
}

func (s *backupService) stateHere(ctx context.Context, query wire.StateQuery) (state wire.StatePage, err error) {
	state, kept := s.states.find(query.ID)
	if !kept {
		if state, err = s.takeState(ctx, query.Partition); err != nil {
			return state, err
		}
		state.ID = rand.Uint64() | 1
		state.Size = len(state.Data)
		query.Skip = 0
		if state.Size > pageBytes {
			s.states.keep(state)
		}
	}
	state.Data = state.Data[min(max(query.Skip, 0), state.Size):]
	state.Data = state.Data[:min(len(state.Data), pageBytes)]
	return state, nil
}

// takeState has the loop freeze a group's state, and encodes that outside it.
func (s *backupService) takeState(ctx context.Context, id model.PartitionID) (page wire.StatePage, err error) {
	var view *model.View
	var pin uint64
	// freeze gives done nil unless this node leads the group. atFreeze returns the view, and is called at the moment that is frozen.
	freeze := func(member *consensus.Member, atFreeze func() *model.View, done func(consensus.Frozen)) {
		if member == nil || !member.Leading() {
			done(nil)
			return
		}
		member.WhenStillLeading(func(leading bool) {
			if !leading {
				done(nil)
				return
			}
			view = atFreeze()
			member.Freeze(done)
		})
	}
	var state consensus.Frozen
	if id == model.TopologyPartition {
		state, err = runner.Await(ctx, s.Loops.Topology, func(t *loop.Topology, done func(consensus.Frozen)) { freeze(t.Member(), t.CurrentView, done) })
	} else {
		state, err = runner.Await(ctx, s.Loops.Partition(id), func(p *loop.Partition, done func(consensus.Frozen)) {
			freeze(p.Member(), func() *model.View {
				pin = p.Primary().Pin(rand.Uint64() | 1)
				return s.proc.View()
			}, done)
		})
	}
	if state == nil {
		return page, cmp.Or[error](err, loop.ErrNotPrimary)
	}
	var encoded bytes.Buffer
	if err := state.WriteCheckpoint(&encoded); err != nil {
		return page, err
	}
	page = wire.StatePage{Data: encoded.Bytes(), Era: view.Era, Level: state.Level(), Pin: pin}
	if partition, ok := state.(*replica.Frozen); ok {
		page.LastEntry, page.EntryBytes = partition.Extent()
		return page, nil
	}
	page.Partitions = len(view.Partitions)
	page.Data, err = json.Marshal(wire.BackupTopology{Node: s.proc.Self.ID, Authority: s.proc.Authority.Marshal(), State: page.Data})
	return page, err
}

// entriesHere first makes sure that this is the primary, since a former one would take what it never had for dropped.
func (s *backupService) entriesHere(ctx context.Context, query wire.EntriesQuery) (wire.EntriesPage, error) {
	page := entriesPage{next: query}
	err := s.Loops.ConfirmPrimary(ctx, query.Partition)
	if err == nil {
		err = s.Loops.ReadInPrimary(ctx, query.Partition, page.fill)
	}
	if err != nil {
		return wire.EntriesPage{}, err
	}
	return wire.EntriesPage{Pieces: wire.EncodeEntryPieces(page.pieces), Next: page.next, Era: s.proc.View().Era, Level: page.level}, nil
}

type entriesPage struct {
	pieces []wire.EntryPiece
	next   wire.EntriesQuery
	level  model.Level
}

// fill takes the next entries that are in memory.
func (page *entriesPage) fill(p *loop.Partition, wake func()) (waiting bool, _ error) {
	next, state := &page.next, p.Primary().State()
	next.Taken = cmp.Or(next.Taken, next.Through)
	next.Through = max(next.Through, state.LastNeeded(next.After, next.Taken))
	pinned := p.Primary().Pinned(next.Pin)
	switch {
	case next.Pin != 0 && pinned == nil:
		return false, model.Errorf(model.CodeConflict, "partition %d no longer keeps its state queues' messages for this backup, "+
			"since its primary has changed, a disk is full, or other backups have begun: start it again", next.Partition)
	case next.Pin == 0 && state.NeedsPin(next.Taken):
		return false, model.Errorf(model.CodeVersion, "this program is too old to back up a state queue: upgrade it")
	}
	batches, count := state.NeededAfter(next.After, next.Taken, backupPageEntries, pinned), 0
	for bytes := 0; count < len(batches) && batches[count].Index <= next.Through && bytes < pageBytes; count++ {
		bytes += batches[count].Bytes()
	}
	if count == 0 {
		next.After = next.Through
	}
	warm, waiting := p.Primary().InMemory(batches[:count], wake)
	for room := pageBytes; len(warm) > 0 && room > 0; warm = warm[1:] {
		batch := warm[0]
		term, entry, _ := p.Member().Entry(batch.Index)
		page.level = max(page.level, replica.EntryLevel(entry))
		piece := wire.EntryPiece{Index: batch.Index, Term: term, Size: len(entry)}
		if batch.Index == next.After+1 {
			piece.Skip = min(max(next.Skip, 0), piece.Size)
		}
		piece.Bytes = entry[piece.Skip:min(piece.Size, piece.Skip+room)]
		page.pieces = append(page.pieces, piece)
		room -= len(piece.Bytes)
		next.After, next.Skip = batch.Index, 0
		if piece.Skip+len(piece.Bytes) < piece.Size {
			next.After, next.Skip = batch.Index-1, piece.Skip+len(piece.Bytes)
		}
	}
	p.Primary().RenewPin(next.Pin, next.After >= next.Through)
	return waiting, nil
}

const (
	// stateLife is how long a state of more than a page is kept after its reader has fetched one.
	stateLife = 30 * time.Second
	// maxStates bounds the states that are kept. The one that was read longest ago gives way.
	maxStates = 4
)

// keptStates is the states that backups are reading, the one that was read last at the end. Each one's Data is whole.
type keptStates struct {
	mu   sync.Mutex
	list []keptState
}

type keptState struct {
	wire.StatePage
	expiry *time.Timer
}

func (k *keptStates) find(id uint64) (wire.StatePage, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	at := slices.IndexFunc(k.list, func(s keptState) bool { return s.ID == id })
	if at < 0 {
		return wire.StatePage{}, false
	}
	state := k.list[at]
	state.expiry.Reset(stateLife)
	k.list = append(slices.Delete(k.list, at, at+1), state)
	return state.StatePage, true
}

func (k *keptStates) keep(state wire.StatePage) {
	k.mu.Lock()
	defer k.mu.Unlock()
	id := state.ID
	expiry := time.AfterFunc(stateLife, func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.list = slices.DeleteFunc(k.list, func(s keptState) bool { return s.ID == id })
	})
	k.list = append(slices.Delete(k.list, 0, max(len(k.list)+1-maxStates, 0)), keptState{state, expiry})
}
