package storage_test

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/storage"
)

func TestACheckpointIsReadInPiecesUntilThereIsAnother(t *testing.T) {
	f, _ := inMemory(t, 4096)
	f.commit(entries(1, 4, 1, 10))
	data := entry(1, 1, 1000).Data
	must(t, save(f.Log, storage.Checkpoint{Index: 2, Term: 1, Data: data}))
	pieces, err := f.CheckpointPieces(300)
	must(t, err)
	var joined []byte
	for number := range 4 {
		piece, err := pieces.Piece(number)
		must(t, err)
		joined = append(joined, piece...)
	}
	if pieces.Index != 2 || pieces.Size != 1000 || !bytes.Equal(joined, data) {
		t.Fatalf("the checkpoint is at %d, says that it has %d bytes, and has %d", pieces.Index, pieces.Size, len(joined))
	}
	if _, err := pieces.Piece(4); !errors.Is(err, storage.ErrNotFound) {
		t.Errorf("a piece beyond the last gave %v", err)
	}
	f.checkpoint(3)
	if _, err := pieces.Piece(0); !errors.Is(err, storage.ErrNotFound) {
		t.Errorf("a piece of the former checkpoint gave %v", err)
	}
}

func TestNoDamagedPieceOfACheckpointIsHandedOut(t *testing.T) {
	f, disk := inMemory(t, 4096)
	f.commit(entries(1, 4, 1, 10))
	must(t, save(f.Log, storage.Checkpoint{Index: 2, Term: 1, Data: make([]byte, 1000)}))
	pieces, err := f.CheckpointPieces(300)
	must(t, err)
	files := disk.Files()
	path := files[slices.IndexFunc(files, func(file string) bool { return strings.HasSuffix(file, ".checkpoint") })]
	must(t, disk.FlipBit(path, 8*450))
	_, err = pieces.Piece(1)
	wantDamageIn(t, path, err)
	_, err = f.CheckpointPieces(300)
	wantDamageIn(t, path, err)
}
