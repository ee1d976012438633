package wire

import "github.com/ramify-mq/ramify/internal/model"

// Peek asks for a page of a queue's messages. The broker keeps nothing between pages, so any primary can give the next.
type Peek struct {
	Queue string `json:"queue"`
	// From is for the first page, and Cursor for each after it.
	From   model.Position `json:"from,omitzero"`
	Cursor *PeekCursor    `json:"cursor,omitempty"`
	// App chooses what that app has not settled or, with Dead, its dead letters.
	App    string `json:"app,omitempty"`
	Dead   bool   `json:"dead,omitempty"`
	Topic  string `json:"topic,omitempty"`
	Filter string `json:"filter,omitempty"`
	// Limit, unless 0, is the number of messages that are still wanted.
	Limit int `json:"limit,omitempty"`
}

// PeekCursor is what is left to look at: the offsets from Next up to End, without the first Skip bytes of Next.
type PeekCursor struct {
	model.Location
	Next uint64 `json:"next"`
	End  uint64 `json:"end"`
	Skip int    `json:"skip,omitempty"`
}

// PeekPage answers a Peek. It may have no message although more are left.
type PeekPage struct {
	Cursor PeekCursor `json:"cursor"`
	// Pieces is a list of PeekPiece, encoded.
	Pieces []byte `json:"pieces"`
}

// PeekPiece is an encoded message of Size bytes, or those of them from Skip on that fitted the page.
type PeekPiece struct {
	Offset     uint64
	Time       int64
	Failures   uint32
	Reason     string
	Size, Skip int
	Bytes      []byte
}

// EncodePeekPieces makes the Pieces of a page.
func EncodePeekPieces(pieces []PeekPiece) []byte {
	var e Encoder
	EncodeList(&e, pieces, func(p PeekPiece) {
		e.Uint(p.Offset)
		e.Int(p.Time)
		e.Uint(uint64(p.Failures))
		e.Text(p.Reason)
		e.Count(p.Size)
		e.Count(p.Skip)
		e.Sized(p.Bytes)
	})
	return e.Bytes()
}

// DecodePeekPieces reads the Pieces of a page.
func DecodePeekPieces(encoded []byte) ([]PeekPiece, error) {
	d := NewDecoder(encoded)
	pieces := DecodeList(d, func() PeekPiece {
		return PeekPiece{d.Uint(), d.Int(), uint32(d.Uint()), d.Text(), d.UpTo(MaxBatchBytes), d.UpTo(MaxBatchBytes), d.Sized()}
	})
	return pieces, d.Err()
}
