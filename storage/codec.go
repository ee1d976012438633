package storage

import (
	"encoding/binary"
	"hash/crc32"
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	byteOrder  = binary.LittleEndian
)

func checksum(data []byte) uint32 { return crc32.Checksum(data, castagnoli) }

func extendChecksum(sum uint32, data []byte) uint32 { return crc32.Update(sum, castagnoli, data) }

func appendUvarints(buf []byte, values ...uint64) []byte {
	for _, value := range values {
		buf = binary.AppendUvarint(buf, value)
	}
	return buf
}

// decoder reads uvarints. After a malformed one it yields zeros and stays bad.
type decoder struct {
	rest []byte
	bad  bool
}

func (d *decoder) uvarint() uint64 {
	value, n := binary.Uvarint(d.rest)
	if n <= 0 {
		d.rest, d.bad = nil, true
		return 0
	}
	d.rest = d.rest[n:]
	return value
}

func (d *decoder) size() int64 { return int64(d.uvarint()) }

// count reads the length of a list, which cannot exceed the bytes that are left.
func (d *decoder) count() int {
	n := d.uvarint()
	if n > uint64(len(d.rest)) {
		d.rest, d.bad = nil, true
		return 0
	}
	return int(n)
}

func (d *decoder) finished() bool { return !d.bad && len(d.rest) == 0 }

// A manifest, a checkpoint and a small file are each one frame:
//
//	0        4          12          16
//	+--------+----------+-----------+---------+
//	| "RMFY" | length   | CRC-32C   | payload |
//	+--------+----------+-----------+---------+
//
// Length and checksum are those of the payload.
const (
	frameMagic       = "RMFY"
	frameHeaderBytes = 16
)

func frameHeader(payload []byte) []byte { return frameHeaderOf(int64(len(payload)), checksum(payload)) }

func frameHeaderOf(size int64, sum uint32) []byte {
	header := byteOrder.AppendUint64([]byte(frameMagic), uint64(size))
	return byteOrder.AppendUint32(header, sum)
}

// readFramedFile returns the payload of a file that must exist.
func readFramedFile(fsys FS, path string) ([]byte, error) {
	data, err := readWholeFile(fsys, path)
	if err != nil {
		return nil, damageIfLost(path, err)
	}
	if err := checkFrame(path, data); err != nil {
		return nil, err
	}
	return data[frameHeaderBytes:], nil
}

func checkFrame(path string, data []byte) error {
	if len(data) < frameHeaderBytes {
		return corruptf(path, "the file is cut short")
	}
	if string(data[:frameHeaderBytes]) != string(frameHeader(data[frameHeaderBytes:])) {
		return corruptf(path, "its length or checksum does not match its contents")
	}
	return nil
}
