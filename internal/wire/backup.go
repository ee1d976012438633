package wire

import "github.com/ramify-mq/ramify/internal/model"

// The methods that read a backup. Their answers have the cluster's keys, so no proxy passes them on.
const (
	MethodBackupState   = "backup.state"
	MethodBackupEntries = "backup.entries"
)

// StateQuery asks for a page of a Raft group's state. An ID of 0 takes a new snapshot, whose ID the later queries repeat.
type StateQuery struct {
	Partition model.PartitionID `json:"partition"`
	ID        uint64            `json:"id,omitempty"`
	Skip      int               `json:"skip,omitempty"`
}

// StatePage answers a StateQuery. If the snapshot that was named is gone, it is the first page of a new one.
type StatePage struct {
	ID   uint64 `json:"id"`
	Size int    `json:"size"`
	Data []byte `json:"data"`
	// Era is the view's. The pages of a backup fit together only if they are all of one.
	Era int64 `json:"era,omitempty"`
	// Level is the one that is needed to read the state.
	Level model.Level `json:"level,omitempty"`
	// Partitions is set in the topology's pages. It is the number of partitions, including the topology's own.
	Partitions int `json:"partitions,omitempty"`
	// LastEntry is the last entry that the state needs, and EntryBytes about the size of them all.
	LastEntry  uint64 `json:"last_entry,omitempty"`
	EntryBytes int64  `json:"entry_bytes,omitempty"`
	// Pin, unless 0, names the messages of state queues that the primary keeps for this backup. Each EntriesQuery must repeat it.
	Pin uint64 `json:"pin,omitempty"`
}

// EntriesQuery asks for the entries of a partition's log that are still needed, after one and up to another.
// It is good for any primary. Skip is what has been read of the entry whose index is After+1.
type EntriesQuery struct {
	Partition model.PartitionID `json:"partition"`
	After     uint64            `json:"after"`
	Through   uint64            `json:"through"`
	Skip      int               `json:"skip,omitempty"`
	// Taken is the first query's Through. Later ones have a higher Through if unread entries have been replaced by a pack.
	Taken uint64 `json:"taken,omitempty"`
	// Pin is that of the StatePage. With one, the query is good only for the primary that gave it.
	Pin uint64 `json:"pin,omitempty"`
}

// EntriesPage answers an EntriesQuery with a list of EntryPiece, and with the query for the rest.
type EntriesPage struct {
	Pieces []byte       `json:"pieces"`
	Next   EntriesQuery `json:"next"`
	Era    int64        `json:"era,omitempty"`
	// Level is the one that is needed to read these entries.
	Level model.Level `json:"level,omitempty"`
}

// EntryPiece is some of an entry, from Skip on. An entry that stops being needed half way is never completed.
type EntryPiece struct {
	Index, Term uint64
	Size, Skip  int
	Bytes       []byte
}

// EncodeEntryPieces writes a list of pieces.
func EncodeEntryPieces(pieces []EntryPiece) []byte {
	var e Encoder
	EncodeList(&e, pieces, func(p EntryPiece) {
		e.Uint(p.Index)
		e.Uint(p.Term)
		e.Count(p.Size)
		e.Count(p.Skip)
		e.Sized(p.Bytes)
	})
	return e.Bytes()
}

// DecodeEntryPieces reads what EncodeEntryPieces wrote.
func DecodeEntryPieces(encoded []byte) ([]EntryPiece, error) {
	d := NewDecoder(encoded)
	pieces := DecodeList(d, func() EntryPiece {
		p := EntryPiece{d.Uint(), d.Uint(), d.UpTo(MaxDataFrame), d.UpTo(MaxDataFrame), d.Sized()}
		d.Require(p.Skip+len(p.Bytes) <= p.Size)
		return p
	})
	return pieces, d.Err()
}

// BackupTopology is what a backup has of the topology, as JSON.
type BackupTopology struct {
	// Node is the one that answered, whose place a restored node takes.
	Node      model.NodeID `json:"node"`
	Authority []byte       `json:"authority"`
	State     []byte       `json:"state"`
}
