package wire

import "github.com/ramify-mq/ramify/internal/model"

// Route says which copies of which partition a frame between nodes is from and for.
type Route struct {
	Partition model.PartitionID
	From, To  model.CopyID
}

// Via returns the frame's route.
func (r Route) Via() Route { return r }

// PeerFrame is a frame from one copy of a partition to another. Only nodes may send one.
type PeerFrame interface {
	Frame
	Via() Route
}

// Entry is an entry of a partition's log.
type Entry struct {
	Index, Term uint64
	Kind        uint8
	Data        []byte
}

// Raft carries one message of the Raft library. It has a form of its own, and not the library's,
// so that entries are not copied on the way and a client links no Raft code.
type Raft struct {
	Route
	// Ordered puts the frame on the data lane, where appends must keep their order. It is not sent.
	Ordered                            bool
	Type                               uint8
	Term, LogTerm, Index, Commit, Hint uint64
	Reject                             bool
	// DiskFull says that the sender has no room for new messages.
	DiskFull bool
	Context  []byte
	Entries  []Entry
	// Checkpoint, with a snapshot message, is the state at Index and LogTerm. If it is only the first piece of that,
	// CheckpointSize is the size of the whole.
	Checkpoint     []byte
	CheckpointSize int64
	// Date is the sender's wall clock in Unix nanoseconds, or 0.
	Date int64
	// MakingRoom says that the sender's disk is full, and that it is discarding retained messages to free space.
	MakingRoom bool
	// BatchBytes, if it is set, says how many of an entry's last bytes are one producer's batch. It is not sent.
	BatchBytes func(Entry) int
}

// CheckpointPiece is one piece, numbered from 0, of the checkpoint at a log index.
type CheckpointPiece struct {
	Index  uint64 `msgpack:"index"`
	Number int    `msgpack:"number"`
	// Data is empty in a request, and in the answer to one for a checkpoint that has been replaced.
	Data []byte `msgpack:"data"`
}

// FetchPiece asks for a piece of a checkpoint. With a negative number it only says that its sender is still receiving that one.
type FetchPiece struct {
	Route
	CheckpointPiece
}

// FetchedPiece answers a FetchPiece.
type FetchedPiece FetchPiece

// Fetch asks for committed entries that a checkpoint refers to.
type Fetch struct {
	Route
	Indexes []uint64
}

// Fetched answers a Fetch with the first few of its entries, or with none if the very first is gone.
type Fetched struct {
	Route
	Entries []Entry
}

func (e *Encoder) route(r Route) {
	e.Uint(uint64(r.Partition))
	e.Uint(uint64(r.From))
	e.Uint(uint64(r.To))
}

func (d *Decoder) route() Route {
	return Route{model.PartitionID(d.Uint()), model.CopyID(d.Uint()), model.CopyID(d.Uint())}
}

func (e *Encoder) entry(entry Entry) {
	e.Uint(entry.Index)
	e.Uint(entry.Term)
	e.Uint(uint64(entry.Kind))
	e.Sized(entry.Data)
}

func (d *Decoder) entry() Entry { return Entry{d.Uint(), d.Uint(), uint8(d.Uint()), d.Sized()} }

func (*Raft) kind() frameKind { return kindRaft }

func (f *Raft) encode(e *Encoder) {
	e.route(f.Route)
	for _, v := range [...]uint64{uint64(f.Type), f.Term, f.LogTerm, f.Index, f.Commit, f.Hint} {
		e.Uint(v)
	}
	e.Bool(f.Reject)
	e.Sized(f.Context)
	EncodeList(e, f.Entries, func(entry Entry) {
		e.entry(entry)
		if f.BatchBytes != nil && len(entry.Data) >= MinCompressed {
			e.fromOneProducer(f.BatchBytes(entry))
		}
	})
	e.Sized(f.Checkpoint)
	e.Bool(f.DiskFull)
	if f.CheckpointSize != 0 || f.Date != 0 || f.MakingRoom {
		e.Int(f.CheckpointSize)
		e.Int(f.Date)
		e.Bool(f.MakingRoom)
	}
}

func (f *Raft) decode(d *Decoder) {
	f.Route, f.Type = d.route(), uint8(d.Uint())
	f.Term, f.LogTerm, f.Index, f.Commit, f.Hint = d.Uint(), d.Uint(), d.Uint(), d.Uint(), d.Uint()
	f.Reject, f.Context, f.Entries, f.Checkpoint = d.Bool(), d.Sized(), DecodeList(d, d.entry), d.Sized()
	f.DiskFull = d.Bool()
	if len(d.rest) > 0 {
		f.CheckpointSize, f.Date, f.MakingRoom = d.Int(), d.Int(), d.Bool()
	}
}

func (*Fetch) kind() frameKind { return kindFetch }

func (f *Fetch) encode(e *Encoder) {
	e.route(f.Route)
	EncodeList(e, f.Indexes, e.Uint)
}

func (f *Fetch) decode(d *Decoder) { f.Route, f.Indexes = d.route(), DecodeList(d, d.Uint) }

func (*Fetched) kind() frameKind { return kindFetched }

func (f *Fetched) encode(e *Encoder) {
	e.route(f.Route)
	EncodeList(e, f.Entries, e.entry)
}

func (f *Fetched) decode(d *Decoder) { f.Route, f.Entries = d.route(), DecodeList(d, d.entry) }

func (*FetchPiece) kind() frameKind { return kindFetchPiece }
func (f *FetchPiece) encode(e *Encoder) {
	e.route(f.Route)
	EncodeRecord(e, &f.CheckpointPiece)
}
func (f *FetchPiece) decode(d *Decoder) {
	f.Route = d.route()
	DecodeRecord(d, &f.CheckpointPiece)
}

func (*FetchedPiece) kind() frameKind     { return kindFetchedPiece }
func (f *FetchedPiece) encode(e *Encoder) { (*FetchPiece)(f).encode(e) }
func (f *FetchedPiece) decode(d *Decoder) { (*FetchPiece)(f).decode(d) }
