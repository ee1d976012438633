// Package backupfile is the envelope of a backup: records with checksums, and an end that shows the file to be whole.
//
//	file:   | "ramify backup 2\n" | records | the record End, whose data is the SHA-256 of all before it |
//	record: | kind: 1 | partition: 4 | size: 4 | data | CRC-32C of all that: 4 |   little-endian
//
// The first line names the format. Both formats have this envelope, and format 2 may hold states and entries of level 2.
// The topology's State comes first, then each partition's, and then each partition's Entries in the order of its log.
package backupfile

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"strings"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	magicPrefix = "ramify backup "
	headerBytes = 9
	maxRecord   = wire.MaxControlFrame
)

// magic is the first line of a backup in a format.
func magic(format int) string { return fmt.Sprintf("%s%d\n", magicPrefix, format) }

// Kind says what a record's data is.
type Kind uint8

// The kinds of record.
const (
	// State is the next part of a group's state: a wire.BackupTopology, or a partition's checkpoint.
	State Kind = iota + 1
	// Entries is a list of wire.EntryPiece.
	Entries
	end
)

// Record is one checksummed piece of a backup, which belongs to one partition.
type Record struct {
	Kind      Kind
	Partition model.PartitionID
	Data      []byte
}

// ErrDamaged is wrapped by every error that is the file's own fault.
var ErrDamaged = errors.New("the backup is cut short or damaged")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Writer writes a backup. After an error it writes nothing more, and Close returns that.
type Writer struct {
	out io.Writer
	sum hash.Hash
	err error
}

// NewWriter begins a backup of states and entries up to a level.
func NewWriter(out io.Writer, level model.Level) *Writer {
	w := &Writer{sum: sha256.New()}
	w.out = io.MultiWriter(out, w.sum)
	w.write([]byte(magic(level.Format())))
	return w
}

func (w *Writer) write(b []byte) {
	if w.err == nil {
		_, w.err = w.out.Write(b)
	}
}

// Write adds a record.
func (w *Writer) Write(r Record) error {
	header := binary.LittleEndian.AppendUint32([]byte{byte(r.Kind)}, uint32(r.Partition))
	header = binary.LittleEndian.AppendUint32(header, uint32(len(r.Data)))
	w.write(header)
	w.write(r.Data)
	w.write(binary.LittleEndian.AppendUint32(nil, checksum(header, r.Data)))
	return w.err
}

func checksum(header, data []byte) uint32 {
	return crc32.Update(crc32.Checksum(header, castagnoli), castagnoli, data)
}

// Close writes the final record, without which a reader takes the backup to be cut short.
func (w *Writer) Close() error { return w.Write(Record{Kind: end, Data: w.sum.Sum(nil)}) }

// Read gives each record to use. It returns nil only after it has seen that the file is whole.
func Read(file io.Reader, use func(Record) error) error {
	buffered, sum := bufio.NewReader(file), sha256.New()
	in := io.TeeReader(buffered, sum)
	if err := readMagic(in); err != nil {
		return err
	}
	for at := int64(len(magic(1))); ; {
		before := sum.Sum(nil)
		r, err := readRecord(in)
		switch {
		case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
			return fmt.Errorf("%w: it has no end, and its last whole record stops at byte %d", ErrDamaged, at)
		case err != nil:
			return fmt.Errorf("%w, at byte %d", err, at)
		case r.Kind == end:
			if _, err := buffered.Peek(1); err == nil || !bytes.Equal(r.Data, before) {
				return fmt.Errorf("%w: records are missing, or have been added", ErrDamaged)
			}
			return nil
		}
		if err := use(r); err != nil {
			return err
		}
		at += int64(headerBytes + len(r.Data) + crc32.Size)
	}
}

// readMagic reads the first line. Its errors tell a file that is cut short from one of a later format, and from a foreign one.
func readMagic(in io.Reader) error {
	found, latest := make([]byte, len(magic(1))), model.LatestLevel.Format()
	n, err := io.ReadFull(in, found)
	text, cutShort := string(found[:n]), false
	for format := 1; format <= latest; format++ {
		if text == magic(format) {
			return nil
		}
		cutShort = cutShort || strings.HasPrefix(magic(format), text)
	}
	switch {
	case err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF):
		return err
	case cutShort:
		return fmt.Errorf("%w: it has only %d bytes", ErrDamaged, n)
	case strings.HasPrefix(text, magicPrefix):
		return fmt.Errorf("the backup names format %q, and this build reads formats up to %d: run a newer release of Ramify",
			strings.TrimSpace(text[len(magicPrefix):]), latest)
	}
	return errors.New("this is not a file that \"ramify backup\" wrote, or its start is damaged")
}

func readRecord(in io.Reader) (Record, error) {
	header := make([]byte, headerBytes)
	if _, err := io.ReadFull(in, header); err != nil {
		return Record{}, err
	}
	kind, size := Kind(header[0]), binary.LittleEndian.Uint32(header[5:])
	if kind < State || kind > end || size > maxRecord {
		return Record{}, fmt.Errorf("%w: a record's header is wrong", ErrDamaged)
	}
	var read bytes.Buffer
	if _, err := io.CopyN(&read, in, int64(size)+crc32.Size); err != nil {
		return Record{}, err
	}
	rest := read.Bytes()
	if checksum(header, rest[:size]) != binary.LittleEndian.Uint32(rest[size:]) {
		return Record{}, fmt.Errorf("%w: a record's checksum is wrong", ErrDamaged)
	}
	return Record{kind, model.PartitionID(binary.LittleEndian.Uint32(header[1:])), rest[:size]}, nil
}
