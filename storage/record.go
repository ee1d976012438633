package storage

import "encoding/binary"

// A segment holds records. Fixed-width numbers are little-endian.
//
//	0                   4         6          10
//	+-------------------+---------+----------+------+
//	| type<<28 | length | guard   | CRC-32C  | body |
//	+-------------------+---------+----------+------+
//
// Length and checksum are those of the body. The guard is the low half of the
// CRC-32C of the first four bytes, so that a damaged length does not pass for a
// record that the end of the file cut off. The bodies, in uvarints:
//
//	entry       index | term | kind | data (the rest, as it is)
//	hard state  term | vote | commit
//	index       see blockIndex
const (
	recordGuardedBytes = 6
	recordHeaderBytes  = 10
	recordTypeShift    = 28
	maxEntryHeadBytes  = 2*binary.MaxVarintLen64 + 2
	maxRecordBodyBytes = MaxEntryBytes + maxEntryHeadBytes
)

type recordType uint32

const (
	entryRecord recordType = iota + 1
	hardStateRecord
	indexRecord
)

// record is a decoded record. It shares memory with the bytes it came from.
type record struct {
	typ   recordType
	size  int64 // with the header
	body  []byte
	entry Entry     // of an entryRecord
	hard  HardState // of a hardStateRecord
}

// appendRecordHead appends a record's header and head. Its body is head
// followed by data, which the caller writes next.
func appendRecordHead(buf []byte, typ recordType, head, data []byte) []byte {
	start := len(buf)
	buf = byteOrder.AppendUint32(buf, uint32(typ)<<recordTypeShift|uint32(len(head)+len(data)))
	buf = byteOrder.AppendUint16(buf, uint16(checksum(buf[start:])))
	buf = byteOrder.AppendUint32(buf, extendChecksum(checksum(head), data))
	return append(buf, head...)
}

func appendEntryHead(buf []byte, e Entry) []byte {
	return appendUvarints(buf, e.Index, e.Term, uint64(e.Kind))
}

func appendHardState(buf []byte, hs HardState) []byte {
	return appendUvarints(buf, hs.Term, hs.Vote, hs.Commit)
}

func (d *decoder) hardState() HardState {
	return HardState{Term: d.uvarint(), Vote: d.uvarint(), Commit: d.uvarint()}
}

// recordSize returns the size that the header at the start of buf announces,
// or false if there is no sound header.
func recordSize(buf []byte) (int64, bool) {
	if len(buf) < recordHeaderBytes || byteOrder.Uint16(buf[4:]) != uint16(checksum(buf[:4])) {
		return 0, false
	}
	length := int64(byteOrder.Uint32(buf) & (1<<recordTypeShift - 1))
	return recordHeaderBytes + length, length <= maxRecordBodyBytes
}

// decodeRecord checks and decodes the record at the start of buf.
func decodeRecord(buf []byte) (record, bool) {
	size, ok := recordSize(buf)
	if !ok || size > int64(len(buf)) {
		return record{}, false
	}
	r := record{
		typ:  recordType(byteOrder.Uint32(buf) >> recordTypeShift),
		size: size,
		body: buf[recordHeaderBytes:size:size],
	}
	if byteOrder.Uint32(buf[recordGuardedBytes:]) != checksum(r.body) {
		return record{}, false
	}
	d := decoder{rest: r.body}
	switch r.typ {
	case entryRecord:
		r.entry = Entry{Index: d.uvarint(), Term: d.uvarint(), Kind: uint8(d.uvarint())}
		if len(d.rest) > 0 {
			r.entry.Data = d.rest
		}
		return r, !d.bad
	case hardStateRecord:
		r.hard = d.hardState()
		return r, d.finished()
	}
	return r, r.typ == indexRecord
}
